#include "driver/windows.h"

#include <array>
#include <numeric>
#include <utility>

#include "driver/arena.h"
#include "driver/slicer.h"
#include "relay/fusion.h"
#include "relay/passes.h"
#include "support/containers.h"
#include "support/math.h"
#include "tir/extents.h"
#include "tir/rewrite.h"

namespace heddle::driver {

using namespace tir;
using relay::Graph;
using relay::Node;
using relay::Tensors;
using relay::ValueId;

namespace {

constexpr int64_t smallest_window_bytes = 1024;
/// The sizes of window to choose from, as how many of them the largest constant makes.
constexpr std::array window_counts{8, 32, 256};
/// Windows are best if the limit holds this many, which leaves room to fill them ahead.
constexpr int64_t windows_per_limit = 8;
/// Widths are multiples of this where they can be, so that vectors and tiles are full.
constexpr int64_t width_multiple = 64;

int64_t bytes_of(const relay::Value& value) { return most_bytes(value.dtype, value.shape); }

/// One stretch of an axis. Its start is symbolic, so that all of the same width share their kernels.
struct Span : Slicer::Span {
  int64_t first = 0;
};

/// Cuts the nodes of one graph or region.
class Cutter {
 public:
  Cutter(Graph& graph, int64_t window_bytes, Windows& windows)
      : graph_(graph), window_bytes_(window_bytes), windows_(windows) {}

  void cut_all() {
    for (Node& node : std::exchange(graph_.nodes, {})) {
      for (Graph& region : node.regions) Cutter(region, window_bytes_, windows_).cut_all();
      if (!is_computed(node) || node.outputs.size() != 1 || !cut(node))
        graph_.nodes.push_back(std::move(node));
    }
  }

 private:
  /// A node's result in terms of placeholders, one for each input.
  struct Formula {
    std::vector<ValueId> inputs;
    Tensors placeholders;
    Tensor result;
  };

  bool is_constant(ValueId value) const { return graph_.values[value].constant.has_value(); }
  bool is_fixed(ValueId value) const { return is_constant(value) || derived_.contains(value); }
  bool is_large(ValueId value) const { return bytes_of(graph_.values[value]) > 2 * window_bytes_; }

  int64_t largest_fixed_input(const Node& node) const {
    int64_t bytes = 0;
    for (const ValueId input : node.inputs)
      bytes = std::max(bytes, is_fixed(input) ? bytes_of(graph_.values[input]) : 0);
    return bytes;
  }

  bool only_adjusts_fixed_inputs(const Node& node) const {
    return !has_reduction(*node.definition) && std::ranges::all_of(node.inputs, [&](ValueId input) {
      return is_fixed(input) || !is_large(input);
    });
  }

  bool cut(const Node& node) {
    const int64_t bytes = largest_fixed_input(node);
    if (bytes > 0 && bytes <= bytes_of(graph_.values[node.outputs[0]]) &&
        std::ranges::all_of(node.inputs, [&](ValueId input) { return is_fixed(input); })) {
      derived_[node.outputs[0]] = node;
      return false;
    }
    if (bytes <= 2 * window_bytes_) return false;
    Formula formula;
    formula.result = define(node, formula);
    // A reader that sums such a result can compute it a window at a time, and this cut is then dead code.
    if (bytes <= bytes_of(graph_.values[node.outputs[0]]) && only_adjusts_fixed_inputs(node))
      derived_[node.outputs[0]] = node;
    return cut_lookup(node, formula) || cut_result(node, formula);
  }

  /// Takes in the nodes that make large inputs out of constants, such as one that dequantizes.
  Tensor define(const Node& node, Formula& formula) const {
    const auto tensor_for = [&](ValueId input) {
      if (derived_.contains(input) && is_large(input)) return define(derived_.at(input), formula);
      formula.inputs.push_back(input);
      return formula.placeholders.emplace_back(placeholder_for(graph_.values[input]));
    };
    return call(*node.definition, map_to_vector(node.inputs, tensor_for))[0];
  }

  /// Each window of a table's rows replaces the elements of the result whose index falls in it.
  bool cut_lookup(const Node& node, const Formula& formula) {
    const Definition& definition = *formula.result->definition;
    const Expr& load = definition.values[0];
    const auto table = load->op == Op::load && !definition.combiner
                           ? index_of(formula.placeholders, load->buffer)
                           : std::nullopt;
    if (!table || !is_constant(formula.inputs[*table]) || !is_large(formula.inputs[*table]) ||
        load->operands[0]->op != Op::checked_index)
      return false;
    const int64_t rows = load->buffer.shape()[0].int_value();
    const int64_t width = width_for(rows, most_bytes(load->buffer));
    std::optional<ValueId> result;
    for (int64_t first = 0; first < rows; first += width) {
      const Span span = add_span(first, width, rows);
      Node piece = like(node, concatenate(formula.inputs,
                                          {add_slice(formula.inputs[*table], 0, span), result.value_or(0)}));
      piece.attributes[relay::runs_alone] = int64_t{1};
      const Tensor window = placeholder_for(graph_.values[piece.inputs[formula.inputs.size()]]);
      const Tensor before("before", load->dtype, formula.result.shape());
      const Tensor after = compute(formula.result.name(), before.shape(), [&](const Indices& i) {
        Indices indices = substitute(load->operands, pair_up(vars_of(definition.spatial), i));
        indices[0] = indices[0] - span.start;
        return if_then_else(indices[0] >= 0 && indices[0] < span.width, window(indices),
                            result ? before(i) : constant(load->dtype, {}));
      });
      define_node(piece, concatenate(formula.placeholders, {window, before}), {after});
      result = add_node(graph_, std::move(piece))[0];
    }
    graph_.nodes.back().outputs = node.outputs;
    return true;
  }

  /// Each window gives a slice of the result, along the axis that allows the most.
  bool cut_result(const Node& node, const Formula& formula) {
    std::optional<int> axis;
    int64_t extent = 1;
    int64_t granule = 1;
    for (int candidate = 0; candidate < formula.result.rank(); ++candidate) {
      const int64_t length = formula.result.shape()[candidate].as_int().value_or(0);
      if (length <= extent / granule) continue;
      const std::optional<int64_t> narrowest = narrowest_cut(formula, candidate);
      if (!narrowest || length / *narrowest <= extent / granule) continue;
      axis = candidate;
      extent = length;
      granule = *narrowest;
    }
    if (!axis) return false;
    const int64_t width = granule * width_for(extent / granule, largest_fixed_input(node));
    std::optional<ValueId> result;
    for (int64_t first = 0; first < extent; first += width) {
      const Span span = add_span(first, width, extent);
      result = add_paste(node, add_piece(node, formula, *axis, span), result, *axis, span);
    }
    graph_.nodes.back().outputs = node.outputs;
    return true;
  }

  Tensors constants_of(const Formula& formula) const {
    Tensors constants;
    for (size_t i = 0; i < formula.inputs.size(); ++i) {
      if (is_constant(formula.inputs[i])) constants.push_back(formula.placeholders[i]);
    }
    return constants;
  }

  /// None if a cut along that axis would leave a large constant whole.
  std::optional<int64_t> narrowest_cut(const Formula& formula, int axis) const {
    const int64_t extent = formula.result.shape()[axis].int_value();
    Slicer slicer(constants_of(formula), {0, extent, extent});
    const Tensor slice = slicer.slice(formula.result, axis);
    Node trial{.op = "trial", .inputs = formula.inputs};
    constexpr ValueId part = -1;
    trial.inputs.insert(trial.inputs.end(), slicer.parts().size(), part);
    define_node(trial, concatenate(formula.placeholders, map_to_vector(slicer.parts(), &Slicer::Part::slice)),
                {slice});
    const auto is_left_whole = [&](ValueId input) {
      return input != part && is_constant(input) && is_large(input);
    };
    if (slicer.parts().empty() || std::ranges::any_of(trial.inputs, is_left_whole)) return std::nullopt;
    return slicer.granule();
  }

  ValueId add_piece(const Node& node, const Formula& formula, int axis, const Span& span) {
    Slicer slicer(constants_of(formula), span);
    const Tensor slice = slicer.slice(formula.result, axis);
    Node piece = like(node, formula.inputs);
    for (const Slicer::Part& part : slicer.parts())
      piece.inputs.push_back(
          add_slice(formula.inputs[*index_of(formula.placeholders, part.whole)], part.axis, span));
    define_node(piece, concatenate(formula.placeholders, map_to_vector(slicer.parts(), &Slicer::Part::slice)),
                {slice});
    return add_node(graph_, std::move(piece))[0];
  }

  /// Writes a piece into the result so far. The first leaves the rest of it unset.
  ValueId add_paste(const Node& node, ValueId piece, std::optional<ValueId> so_far, int axis,
                    const Span& span) {
    const relay::Value whole = graph_.values[node.outputs[0]];
    const Buffer source("in0", whole.dtype, graph_.values[piece].shape);
    const Buffer target("whole", whole.dtype, whole.shape);
    const std::vector<Axis> axes = make_axes("i", source.shape());
    Indices place = vars_of(axes);
    place[axis] = span.start + place[axis];

    Node paste{.op = "paste", .inputs = {piece}, .origins = node.origins};
    std::vector<Buffer> inputs{source};
    if (so_far) {
      inputs.emplace_back("in1", whole.dtype, whole.shape);
      paste.inputs.push_back(*so_far);
      paste.action = relay::Update();
    }
    paste.definition = relay::define_update(paste.op, inputs, axes, {target(place), source(vars_of(axes))});
    const ValueId result = add_node(graph_, std::move(paste))[0];
    graph_.values[result].name = whole.name;
    return result;
  }

  static Node like(const Node& node, std::vector<ValueId> inputs) {
    return {.op = node.op, .inputs = std::move(inputs), .origins = node.origins};
  }

  int64_t width_for(int64_t extent, int64_t bytes) const {
    const int64_t most = std::max<int64_t>(extent / heddle::ceil_div(bytes, window_bytes_), 1);
    if (most < width_multiple) return floor_power(most);
    return most / width_multiple * width_multiple;
  }

  Span add_span(int64_t first, int64_t width, int64_t extent) {
    if (first + width > extent) return {{first, extent - first, extent}, first};
    const Var number = make_dim("window", {0, extent / width - 1});
    const Array value(DType::i64, {});
    value.elements<int64_t>()[0] = first / width;
    graph_.nodes.push_back({.op = "window",
                            .inputs = {add_constant(graph_, "window", value)},
                            .action = relay::Measure{number}});
    return {{number * width, width, extent}, first};
  }

  /// Nodes that cut a constant alike share its slices.
  ValueId add_slice(ValueId constant, int axis, const Span& span) {
    const int64_t extent = graph_.values[constant].shape[axis].int_value();
    const int64_t first = span.first * extent / span.extent;
    const int64_t width = span.width * extent / span.extent;
    const auto [entry, is_new] = slices_.try_emplace({constant, axis, first, width});
    if (!is_new) return entry->second;
    const relay::Value whole = graph_.values[constant];
    const auto slice = [&](const Array& array) { return slice_of(array, axis, first, width); };
    entry->second = add_constant(graph_, whole.name, slice(*whole.constant));
    relay::Value& part = graph_.values[entry->second];
    part.shards = map_to_vector(whole.shards, slice);
    if (is_large(constant)) windows_.emplace(part.constant->data(), part.constant->bytes());
    return entry->second;
  }

  Graph& graph_;
  int64_t window_bytes_;
  Windows& windows_;
  std::unordered_map<ValueId, Node>
      derived_;  ///< The values that come from constants and little else, and how.
  std::map<std::array<int64_t, 4>, ValueId> slices_;
};

void add_constant_sizes(const Graph& graph, std::vector<int64_t>& sizes) {
  for (const relay::Value& value : graph.values) {
    if (value.constant) sizes.push_back(bytes_of(value));
  }
  for (const Node& node : graph.nodes) {
    for (const Graph& region : node.regions) add_constant_sizes(region, sizes);
  }
}

}  // namespace

runtime::Program build_with_windows(const Graph& graph, int64_t limit,
                                    const std::function<runtime::Program(std::optional<int64_t>)>& build) {
  std::vector<int64_t> constants{0};
  add_constant_sizes(graph, constants);
  const int64_t whole =
      heddle::ceil_div(std::ranges::max(constants), 2);  // Windows of this size cut nothing.
  std::vector<int64_t> sizes{whole};
  for (const int count : window_counts) {
    const int64_t size = std::max(2 * whole / count, smallest_window_bytes);
    if (size < sizes.back()) sizes.push_back(size);
  }
  // The largest that are small enough come first, and the others follow from the smallest up.
  const bool might_fit = std::reduce(constants.begin(), constants.end()) < limit;
  const auto too_large = std::ranges::stable_partition(
      sizes, [&](int64_t size) { return size <= limit / windows_per_limit || (size == whole && might_fit); });
  std::ranges::reverse(too_large);

  std::optional<LimitError> least;
  for (const int64_t size : sizes) {
    if (least && size / 2 >= least->least_bytes) continue;  // One window alone would take more.
    try {
      return build(size == whole ? std::nullopt : std::optional(size));
    } catch (const LimitError& error) {
      if (!least || error.least_bytes < least->least_bytes) least = error;
    }
  }
  throw LimitError(*least);
}

Windows cut_into_windows(Graph& graph, int64_t window_bytes) {
  Windows windows;
  Cutter(graph, window_bytes, windows).cut_all();
  relay::remove_dead_code(graph);
  return windows;
}

}  // namespace heddle::driver
