// MFMA and buffer accesses, through Clang's builtins.
#define KERNEL extern "C" __attribute__((global)) void
#define LANE int(__builtin_amdgcn_workitem_id_x())

template <class T, int count>
using Vector = T __attribute__((ext_vector_type(count)));
using Halves = Vector<_Float16, 4>;
using Shorts = Vector<short, 4>;
using Floats = Vector<float, 2>;

// c[side, side] += a[side, k] * b[side, k] transposed.
#define PRODUCT(name, instruction, side, Operand, Sum)                                               \
  KERNEL name(const Operand* a, const Operand* b, Sum* c) {                                          \
    const int part = LANE % side * (64 / side) + LANE / side;                                        \
    const auto element = [&](int i) -> Sum& {                                                        \
      const int row = side == 16 ? LANE / 16 * 4 + i : i / 4 * 8 + LANE / 32 * 4 + i % 4;            \
      return c[row * side + LANE % side];                                                            \
    };                                                                                               \
    Vector<Sum, side * side / 64> sums;                                                              \
    for (int i = 0; i < side * side / 64; ++i) sums[i] = element(i);                                 \
    sums = __builtin_amdgcn_mfma_##instruction(a[part], b[part], sums, 0, 0, 0);                     \
    for (int i = 0; i < side * side / 64; ++i) element(i) = sums[i];                                 \
  }

PRODUCT(float16_16_16, f32_16x16x16f16, 16, Halves, float)
PRODUCT(float16_32_8, f32_32x32x8f16, 32, Halves, float)
PRODUCT(bfloat16_16_16, f32_16x16x16bf16_1k, 16, Shorts, float)
PRODUCT(bfloat16_32_8, f32_32x32x8bf16_1k, 32, Shorts, float)
PRODUCT(float32_16_4, f32_16x16x4f32, 16, float, float)
PRODUCT(float32_32_2, f32_32x32x2f32, 32, float, float)
PRODUCT(two_blocks, f32_16x16x1f32, 32, float, float)
#ifdef __gfx942__
PRODUCT(float32_16_8, f32_16x16x8_xf32, 16, Floats, float)
PRODUCT(float32_32_4, f32_32x32x4_xf32, 32, Floats, float)
PRODUCT(int8_16_32, i32_16x16x32_i8, 16, long, int)
PRODUCT(int8_32_16, i32_32x32x16_i8, 32, long, int)
#else
PRODUCT(int8_16_16, i32_16x16x16i8, 16, int, int)
PRODUCT(int8_32_8, i32_32x32x8i8, 32, int, int)
#endif

KERNEL copy_buffer(int* x, int* y, int readable, int writable) {
  const auto source = __builtin_amdgcn_make_buffer_rsrc(x, 0, readable, 0x27000);
  const auto target = __builtin_amdgcn_make_buffer_rsrc(y, 0, writable, 0x27000);
  __builtin_amdgcn_raw_buffer_store_b64(__builtin_amdgcn_raw_buffer_load_b64(source, LANE * 8, 0, 0), target,
                                        LANE * 8, 0, 0);
}

KERNEL permute_bytes(unsigned* x) { x[LANE] = __builtin_amdgcn_perm(0x87060504, 0x03028100, x[LANE]); }
