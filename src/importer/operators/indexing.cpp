#include "importer/operators.h"
#include "topi/gather.h"
#include "topi/scatter.h"

namespace heddle::importer {
namespace {

Convert gather(Tensor (*define)(const Tensor&, const Tensor&, int64_t), const char* attribute) {
  return [=](Call& call) { return define(call.input(0), call.input(1), call.integer(attribute, 0)); };
}

Results reverse_sequence(Call& call) {
  return topi::reverse_sequences(call.input(0), call.input(1), call.integer("batch_axis", 1),
                                 call.integer("time_axis", 0));
}

topi::Merge merge_of(Call& call) {
  using topi::Merge;
  if (call.opset() < 16) return Merge::replace;
  return call.choice<Merge>("reduction", {{"none", Merge::replace},
                                          {"add", Merge::add},
                                          {"mul", Merge::multiply},
                                          {"max", Merge::max},
                                          {"min", Merge::min},
                                          {"mean", Merge::mean}});
}

Results scatter_elements(Call& call) {
  return topi::scatter_elements(call, call.input(0), call.input(1), call.input(2), call.integer("axis", 0),
                                merge_of(call));
}

Results scatter_nd(Call& call) {
  return topi::scatter_nd(call, call.input(0), call.input(1), call.input(2), merge_of(call));
}

Results tensor_scatter(Call& call) {
  using topi::Overrun;
  return topi::overwrite(
      call.input(0), call.input(1), call.optional_input(2), call.integer("axis", -2),
      call.choice<Overrun>("mode", {{"linear", Overrun::fails}, {"circular", Overrun::wraps}}));
}

}  // namespace

Operators indexing_operators() {
  return {
      {"Gather", gather(topi::gather, "axis")},
      {"GatherElements", gather(topi::gather_elements, "axis")},
      {"GatherND", gather(topi::gather_nd, "batch_dims")},
      {"ReverseSequence", reverse_sequence},
      {"Scatter", scatter_elements},
      {"ScatterElements", scatter_elements},
      {"ScatterND", scatter_nd},
      {"TensorScatter", tensor_scatter},
  };
}

}  // namespace heddle::importer
