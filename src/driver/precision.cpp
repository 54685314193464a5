#include "driver/precision.h"

#include <algorithm>
#include <array>
#include <functional>

#include "relay/precision/precision.h"
#include "support/containers.h"
#include "support/error.h"

namespace heddle {
namespace {

constexpr std::array<std::string_view, 4> precision_names{"f32", "tf32", "f16", "bf16"};

}  // namespace

std::string_view name_of(Precision precision) { return precision_names.at(static_cast<size_t>(precision)); }

Precision parse_precision(std::string_view name) {
  const std::optional<size_t> index = index_of(precision_names, name);
  if (!index) fail("there is no precision \"{}\"; the precisions are {}", name, join(precision_names));
  return static_cast<Precision>(*index);
}

void driver::require_precision_suits(const Source& source, Precision precision) {
  if (precision != Precision::f16 || source.transforms.empty()) return;
  fail(
      "precision f16 does not suit derivatives or training, since small gradients would round to zero; "
      "use bf16 or tf32, which have the range of float32");
}

void driver::apply_precision(relay::Graph& graph, Precision precision, const Target& target,
                             Evaluator& evaluate) {
  if (precision == Precision::f32) return;
  const auto takes_tf32 = [](const std::string& instruction) { return instruction.ends_with("tf32"); };
  if (precision == Precision::tf32 && std::ranges::none_of(target.matrix_instructions, takes_tf32)) return;
  const DType dtype = precision == Precision::f16    ? DType::f16
                      : precision == Precision::bf16 ? DType::bf16
                                                     : DType::f32;
  // A CPU multiplies in float32 either way, so it gains only by reading fewer bytes of weights.
  relay::lower_precision(graph, {.dtype = dtype, .only_weights = !target.is_gpu()}, std::ref(evaluate));
}

}  // namespace heddle
