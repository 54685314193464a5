#include "codegen/cuda/identifiers.h"

#include <sstream>

#include "codegen/cuda/prelude.h"
#include "tir/expr.h"

namespace heddle::codegen {

using namespace tir;

namespace {

/// C++'s keywords, and the names that kernels use or that CUDA defines as macros.
constexpr const char* reserved_words =
    "alignas alignof and and_eq asm auto bitand bitor bool break case catch char char8_t char16_t "
    "char32_t class compl concept const const_cast consteval constexpr constinit continue decltype "
    "default delete do double dynamic_cast else enum explicit export extern false float for friend goto "
    "if inline int long mutable namespace new noexcept not not_eq nullptr operator or or_eq private "
    "protected public register reinterpret_cast requires return short signed sizeof static static_assert "
    "static_cast struct switch template this thread_local throw true try typedef typeid typename typeof "
    "union unsigned using virtual void volatile wchar_t while xor xor_eq NULL assert linux unix offsetof "
    "va_arg va_copy va_end va_start blockIdx threadIdx uint2 uint4 float2 float4 atomicAdd atomicMin "
    "atomicMax atomicAnd atomicOr atomicXor atomicExch exp2f fabs fabsf fmod fmodf rint rintf BadIndex "
    "bad_index shared_memory";

}  // namespace

Identifiers::Identifiers() {
  std::istringstream words(reserved_words);
  for (std::string word; words >> word;) names_.fresh(word);
  for (const std::string_view helper : Prelude::names()) names_.fresh(helper);
  for (int op = static_cast<int>(Op::floor); op <= static_cast<int>(Op::pow); ++op)
    names_.fresh(names_.fresh(name_of(static_cast<Op>(op))) + "f");
}

std::string Identifiers::fresh(const std::string& hint) {
  // The compiler's own names start with underscores, which other symbols become, and its macros
  // with "cuda".
  const bool is_ours = !hint.empty() && std::isalpha(static_cast<unsigned char>(hint[0])) != 0 &&
                       !hint.starts_with("cuda") && !hint.starts_with("CU");
  return names_.fresh(is_ours ? hint : "v" + hint);
}

}  // namespace heddle::codegen
