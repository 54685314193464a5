// Tensor cores, with the fragments as the PTX manual lists them, and CUDA's own asynchronous copies.
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_pipeline.h>
#include <mma.h>

#define KERNEL extern "C" __global__ void
#define GROUP (threadIdx.x / 4)
#define MEMBER (threadIdx.x % 4)

// c[16, 8] += a[16, k] * b[8, k] transposed, where a row of either operand has `words`.
#define PRODUCT(name, instruction, Sum, constraint, words, operands)                                        \
  KERNEL name(const unsigned* a, const unsigned* b, Sum* c) {                                               \
    const int first = GROUP * words + MEMBER, second = first + words - 4, below = 8 * words;                \
    Sum* d = c + GROUP * 8 + MEMBER * 2;                                                                    \
    asm("mma.sync.aligned." instruction " {%0, %1, %2, %3}, " operands ", {%0, %1, %2, %3};"                \
        : constraint(d[0]), constraint(d[1]), constraint(d[64]), constraint(d[65])                          \
        : "r"(a[first]), "r"(a[first + below]), "r"(a[second]), "r"(a[second + below]), "r"(b[first]),      \
          "r"(b[second]));                                                                                  \
  }
#define SHORT "{%4, %5}, {%8}"
#define LONG "{%4, %5, %6, %7}, {%8, %9}"

PRODUCT(float16_8, "m16n8k8.row.col.f32.f16.f16.f32", float, "+f", 4, SHORT)
PRODUCT(float16_16, "m16n8k16.row.col.f32.f16.f16.f32", float, "+f", 8, LONG)
PRODUCT(bfloat16_8, "m16n8k8.row.col.f32.bf16.bf16.f32", float, "+f", 4, SHORT)
PRODUCT(bfloat16_16, "m16n8k16.row.col.f32.bf16.bf16.f32", float, "+f", 8, LONG)
PRODUCT(float32_4, "m16n8k4.row.col.f32.tf32.tf32.f32", float, "+f", 4, SHORT)
PRODUCT(float32_8, "m16n8k8.row.col.f32.tf32.tf32.f32", float, "+f", 8, LONG)
PRODUCT(int8_16, "m16n8k16.row.col.s32.s8.s8.s32", int, "+r", 4, SHORT)
PRODUCT(int8_32, "m16n8k32.row.col.s32.s8.s8.s32", int, "+r", 8, LONG)
PRODUCT(uint8_32, "m16n8k32.row.col.s32.u8.u8.s32", int, "+r", 8, LONG)
PRODUCT(saturating, "m16n8k32.row.col.satfinite.s32.s8.s8.s32", int, "+r", 8, LONG)

KERNEL half_sums(const unsigned* a, const unsigned* b, unsigned* c) {
  asm("mma.sync.aligned.m16n8k8.row.col.f16.f16.f16.f16 {%0, %1}, {%2, %3}, {%4}, {%0, %1};"
      : "+r"(c[threadIdx.x]), "+r"(c[threadIdx.x + 32])
      : "r"(a[threadIdx.x]), "r"(a[threadIdx.x + 32]), "r"(b[threadIdx.x]));
}

KERNEL round_to_tf32(float* x) { x[threadIdx.x] = nvcuda::wmma::__float_to_tf32(x[threadIdx.x]); }

KERNEL pairs(const __nv_bfloat162* x, const __half2* h, __nv_bfloat162* y, __half2* z) {
  const int i = threadIdx.x;
  y[i] = __hmax2(__hfma2(x[i], x[i], __lowhigh2highlow(x[i])), x[i]);
  z[i] = __hmin2(__hsub2(__hneg2(h[i]), __floats2half2_rn(1, 2)), __habs2(h[i]));
}

// c[16, 8] = a[16, 16] * b[16, 8], of which `rows` are copied in and `stored` are copied out.
KERNEL through_shared(const uint4* a, const uint4* b, float* c, int pitch, int rows, int stored, int waits) {
  __shared__ uint4 left[16 * 8], right[16];
  const int lane = threadIdx.x;
  if (lane / 2 < rows) left[lane / 2 * pitch + lane % 2] = a[lane];
  if (lane < 16) right[lane] = b[lane];
  if (waits) __syncwarp();
  unsigned x[4], y[2];
  asm volatile("ldmatrix.sync.aligned.m8n8.x2.trans.b16 {%0, %1}, [%2];"
               : "=r"(y[0]), "=r"(y[1])
               : "l"(right + lane)
               : "memory");
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(x[0]), "=r"(x[1]), "=r"(x[2]), "=r"(x[3])
               : "r"(unsigned(__cvta_generic_to_shared(left + lane % 16 * pitch + lane / 16)))
               : "memory");
  float d[4] = {};
  asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, " LONG ", {%0, %1, %2, %3};"
      : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])
      : "r"(x[0]), "r"(x[1]), "r"(x[2]), "r"(x[3]), "r"(y[0]), "r"(y[1]));
  for (int i = 0; i < 4; ++i) {
    const int row = GROUP + i / 2 * 8;
    if (row < stored) c[row * 8 + MEMBER * 2 + i % 2] = d[i];
  }
}

// Each thread copies to two windows, in a group each, and then reads one of a thread `distance` away.
KERNEL two_groups(const int* x, int* y, int in_flight, int window, int distance, int has_barrier) {
  __shared__ int windows[2][64];
  for (int i = 0; i < 2; ++i) {
    __pipeline_memcpy_async(&windows[i][threadIdx.x], &x[i * 64 + threadIdx.x], sizeof(int));
    __pipeline_commit();
  }
  __pipeline_wait_prior(in_flight);
  if (has_barrier) __syncthreads();
  y[threadIdx.x] = windows[window][threadIdx.x ^ distance];
}

KERNEL misuse(const int* x, int* y, int how) {
  __shared__ int window[64];
  window[threadIdx.x] = 0;
  __syncthreads();
  if (how == 0) y[threadIdx.x] = window[threadIdx.x ^ 32];
  __pipeline_memcpy_async(&window[threadIdx.x], &x[threadIdx.x], sizeof(int));
  if (how != 1) __pipeline_commit();
  if (how == 2) *static_cast<volatile int*>(&window[threadIdx.x]) = 1;
  __pipeline_wait_prior(0);
  y[threadIdx.x] = window[threadIdx.x];
}

KERNEL zero_fill(const uint4* x, uint4* y) {
  __shared__ uint4 window[3];
  __pipeline_memcpy_async(&window[0], &x[0], 16);
  __pipeline_memcpy_async(&window[1], &x[1], 16, 11);
  __pipeline_memcpy_async(&window[2], &x[1000], 16, 16);
  __pipeline_commit();
  __pipeline_wait_prior(0);
  for (int i = 0; i < 3; ++i) y[i] = window[i];
}

KERNEL ignore_source(const int2* x, int2* y) {
  __shared__ int2 window[2];
  asm volatile("{ .reg .pred p; setp.ne.u32 p, %2, 0; cp.async.ca.shared.global [%0], [%1], 8, p; cp.async.wait_all; }"
               :
               : "r"(unsigned(__cvta_generic_to_shared(window + threadIdx.x))), "l"(x), "r"(threadIdx.x)
               : "memory");
  y[threadIdx.x] = window[threadIdx.x];
}
