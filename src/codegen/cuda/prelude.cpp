#include "codegen/cuda/prelude.h"

#include <array>

#include "support/containers.h"
#include "support/error.h"

namespace heddle::codegen {
namespace {

struct Helper {
  std::string_view name;
  std::string_view definition;
  std::string_view needs;  ///< An earlier helper that it calls, if any.
};

constexpr std::string_view bad_index_record = R"(struct BadIndex {
  unsigned is_set;
  long long index, extent;
};
)";

constexpr auto helpers = std::to_array<Helper>({
    {"infinity", "__device__ inline float infinity() { return __uint_as_float(0x7f800000u); }"},
    {"not_a_number", "__device__ inline float not_a_number() { return __uint_as_float(0x7fc00000u); }"},
    {"minimum", R"(template <class T>
__device__ T minimum(T a, T b) { return a < b || a != a ? a : b; })"},
    {"maximum", R"(template <class T>
__device__ T maximum(T a, T b) { return a > b || a != a ? a : b; })"},
    {"float_maximum", R"(__device__ inline float float_maximum(float a, float b) {
#if __CUDA_ARCH__ >= 800
  float greater;
  asm("max.NaN.f32 %0, %1, %2;" : "=f"(greater) : "f"(a), "f"(b));
  return greater;
#else
  return a > b || a != a ? a : b;
#endif
})"},
    {"wrapping_add", R"(template <class T>
__device__ T wrapping_add(T a, T b) { return T((unsigned long long)a + (unsigned long long)b); })"},
    {"wrapping_sub", R"(template <class T>
__device__ T wrapping_sub(T a, T b) { return T((unsigned long long)a - (unsigned long long)b); })"},
    {"wrapping_mul", R"(template <class T>
__device__ T wrapping_mul(T a, T b) { return T((unsigned long long)a * (unsigned long long)b); })"},
    {"wrapping_neg", R"(template <class T>
__device__ T wrapping_neg(T a) { return T(0ull - (unsigned long long)a); })"},
    {"wrapping_abs", R"(template <class T>
__device__ T wrapping_abs(T a) { return a < 0 ? wrapping_neg(a) : a; })",
     "wrapping_neg"},
    {"truncating_div", R"(template <class T>
__device__ T truncating_div(T a, T b) { return b == 0 ? T(0) : b < 0 && b == T(-1) ? wrapping_neg(a) : T(a / b); })",
     "wrapping_neg"},
    {"truncating_rem", R"(template <class T>
__device__ T truncating_rem(T a, T b) { return b == 0 || (b < 0 && b == T(-1)) ? T(0) : T(a % b); })"},
    {"floor_div", R"(template <class T>
__device__ T floor_div(T a, T b) {
  if (b == 0) return 0;
  if (b < 0 && b == T(-1)) return wrapping_neg(a);
  return a / b - (a % b != 0 && (a < 0) != (b < 0));
})",
     "wrapping_neg"},
    {"floor_mod", R"(template <class T>
__device__ T floor_mod(T a, T b) {
  const T rest = truncating_rem(a, b);
  return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
})",
     "truncating_rem"},
    {"shift_left", R"(template <class T>
__device__ T shift_left(T a, T count) {
  return (unsigned long long)count < 8 * sizeof(T) ? T((unsigned long long)a << count) : T(0);
})"},
    {"shift_right", R"(template <class T>
__device__ T shift_right(T a, T count) {
  return (unsigned long long)count < 8 * sizeof(T) ? T(a >> count) : T(a < 0 ? -1 : 0);
})"},
    {"saturate_to", R"(template <class T, class Float>
__device__ T saturate_to(Float x) {
  const bool is_signed = T(-1) < 0;
  const T greatest = T(~0ull >> (64 - 8 * sizeof(T) + is_signed)), least = T(~greatest);
  return x != x ? T(0) : x <= Float(least) ? least : x >= Float(greatest) ? greatest : T(x);
})"},
    {"f16_to_f32", R"(__device__ inline float f16_to_f32(unsigned short bits) {
  float value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
  return value;
})"},
    {"f32_to_f16", R"(__device__ inline unsigned short f32_to_f16(float value) {
  unsigned short bits;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
  return bits;
})"},
    {"f32_to_bf16", R"(__device__ inline unsigned short f32_to_bf16(float value) {
  unsigned short bits;
  asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(bits) : "f"(value));
  return bits;
})"},
    {"f32_pair_to_f16", R"(__device__ inline unsigned f32_pair_to_f16(float low, float high) {
  unsigned bits;
  asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(bits) : "f"(high), "f"(low));
  return bits;
})"},
    {"f32_pair_to_bf16", R"(__device__ inline unsigned f32_pair_to_bf16(float low, float high) {
  unsigned bits;
  asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(bits) : "f"(high), "f"(low));
  return bits;
})"},
    // The built-in one goes through an integer.
    {"shuffle_float", R"(__device__ inline float shuffle_float(float own, int lane_bits) {
  float other;
  asm volatile("shfl.sync.bfly.b32 %0, %1, %2, 31, 0xffffffff;" : "=f"(other) : "f"(own), "r"(lane_bits));
  return other;
})"},
    {"flushed_exp2", R"(__device__ inline float flushed_exp2(float exponent) {
  float power;
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(power) : "f"(exponent));
  return power;
})"},
    {"update_atomically", R"(__device__ inline unsigned bits_of(float x) { return __float_as_uint(x); }
__device__ inline unsigned long long bits_of(double x) { return __double_as_longlong(x); }
__device__ inline float from_bits(unsigned bits) { return __uint_as_float(bits); }
__device__ inline double from_bits(unsigned long long bits) { return __longlong_as_double(bits); }

template <class T, class Update>
__device__ T update_atomically(T* element, Update update) {
  using Bits = decltype(bits_of(T()));
  for (Bits guess = 0;;) {
    const Bits seen = atomicCAS((Bits*)element, guess, bits_of(update(from_bits(guess))));
    if (seen == guess) return from_bits(seen);
    guess = seen;
  }
})"},
    {"atomic_minimum", R"(template <class T>
__device__ T atomic_minimum(T* element, T b) {
  return update_atomically(element, [=](T a) { return a < b || a != a ? a : b; });
})",
     "update_atomically"},
    {"atomic_maximum", R"(template <class T>
__device__ T atomic_maximum(T* element, T b) {
  return update_atomically(element, [=](T a) { return a > b || a != a ? a : b; });
})",
     "update_atomically"},
    {"checked_index",
     R"(__device__ inline long long checked_index(long long index, long long extent, BadIndex* report) {
  if ((unsigned long long)index < (unsigned long long)extent) return index;
  if (atomicExch(&report->is_set, 1u) == 0) {
    report->index = index;
    report->extent = extent;
  }
  return 0;
})"},
});

}  // namespace

std::string Prelude::use(std::string_view name) {
  const auto* helper = std::ranges::find(helpers, name, &Helper::name);
  if (helper == helpers.end()) fail("no CUDA code for {}", name);
  if (used_.insert(helper->name).second && !helper->needs.empty()) use(helper->needs);
  return std::string(name);
}

std::string Prelude::text() const {
  std::string text(bad_index_record);
  for (const Helper& helper : helpers) {
    if (used_.contains(helper.name)) text += fmt::format("\n{}\n", helper.definition);
  }
  return text;
}

std::vector<std::string_view> Prelude::names() { return map_to_vector(helpers, &Helper::name); }

}  // namespace heddle::codegen
