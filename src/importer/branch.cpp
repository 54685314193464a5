// A region's results have fixed types, so those that differ in size between the arms are padded to one size.
// Their true extents come out beside them, and are measured.

#include "importer/control.h"
#include "importer/translator.h"
#include "relay/regions.h"
#include "support/containers.h"
#include "support/dtype.h"
#include "support/error.h"
#include "tir/analyzer.h"
#include "tir/extents.h"
#include "tir/printer.h"
#include "tir/rewrite.h"
#include "topi/creation.h"
#include "topi/elementwise.h"

namespace heddle::importer {
namespace {

/// The tensors in `operands`, those of sequences included.
std::vector<Tensor*> tensors_in(Operands& operands) {
  std::vector<Tensor*> tensors;
  for (Operand& operand : operands) {
    if (auto* tensor = std::get_if<Tensor>(&operand)) tensors.push_back(tensor);
    if (auto* sequence = std::get_if<Sequence>(&operand)) {
      for (Sequence::Part& part : sequence->parts) tensors.push_back(&part.tensor);
    }
  }
  return tensors;
}

bool have_same_form(const Operand& a, const Operand& b) {
  const auto* first = std::get_if<Sequence>(&a);
  const auto* second = std::get_if<Sequence>(&b);
  if (first == nullptr || second == nullptr) return a.index() == b.index();
  return first->earlier == second->earlier &&
         std::ranges::equal(first->parts, second->parts, {}, &Sequence::Part::is_stack,
                            &Sequence::Part::is_stack);
}

/// One arm, whose nodes are out of the graph.
struct BuiltArm {
  Operands operands;
  Tensors results;
  std::vector<std::optional<std::vector<Expr>>> known;  ///< By result.
  relay::Fragment fragment;

  BuiltArm(Call& call, const Arm& arm) {
    const size_t start = call.translator().node_count();
    operands = arm();
    for (const Tensor* tensor : tensors_in(operands)) {
      results.push_back(call.emit("result", *tensor));
      known.push_back(is_float(tensor->dtype()) ? std::nullopt : call.known_elements(results.back()));
    }
    fragment.nodes = call.translator().take_nodes_since(start);
  }

  /// Whether the expression has a meaning outside the arm.
  bool is_outer(const Expr& expr) const {
    return expr.as_int() || std::ranges::none_of(fragment.nodes, [&](const relay::Node& node) {
             return node.as<relay::Measure>() != nullptr && uses(expr, node.as<relay::Measure>()->dim);
           });
  }

  void give(Call& call, const Tensor& result) {
    const size_t start = call.translator().node_count();
    fragment.results.push_back(call.value_of(result));
    for (relay::Node& node : call.translator().take_nodes_since(start))
      fragment.nodes.push_back(std::move(node));
  }
};

class BranchBuilder {
 public:
  BranchBuilder(Call& call, std::optional<Expr> known_condition, const Arm& if_true, const Arm& if_false)
      : call_(call),
        known_condition_(std::move(known_condition)),
        first_(call, if_true),
        second_(call, if_false) {
    if (first_.operands.size() != second_.operands.size())
      fail("the branches give {} and {} results", first_.operands.size(), second_.operands.size());
    if (!std::ranges::equal(first_.operands, second_.operands, have_same_form))
      refuse("sequences or optionals that differ in length or kind");
  }

  Operands emit(const Tensor& condition) {
    const std::vector<Tensor*> results = tensors_in(first_.operands);
    std::vector<size_t> computed;
    for (size_t i = 0; i < results.size(); ++i) {
      if (const auto chosen = known_result(i)) {
        *results[i] = call_.emit("choice", *chosen);
      } else {
        computed.push_back(i);
        give_padded(first_.results[i], second_.results[i]);
      }
    }
    if (computed.empty()) return first_.operands;

    const Tensors outputs = add_node(condition);
    for (size_t k = 0; k < choices_.size(); ++k) measure(choices_[k], outputs[computed.size() + k]);
    for (size_t k = 0; k < computed.size(); ++k) {
      const size_t i = computed[k];
      *results[i] =
          call_.emit("crop", cropped_to(outputs[k], true_shape(first_.results[i], second_.results[i])));
    }
    return first_.operands;
  }

 private:
  /// An extent that differs between the arms.
  struct Choice {
    std::pair<Expr, Expr> extents;
    Expr measured;
  };

  [[noreturn]] void refuse(const std::string& what) const {
    fail(
        "the branches give {}, which is supported only if the choice is known at compile time; it depends on "
        "{}",
        what, known_condition_ ? to_text(*known_condition_) : "data");
  }

  bool is_outer(const Expr& a, const Expr& b) const { return first_.is_outer(a) && second_.is_outer(b); }

  /// Shapes that are chosen by shapes stay known.
  topi::OptionalTensor known_result(size_t i) const {
    const Tensor& a = first_.results[i];
    const Tensor& b = second_.results[i];
    const auto& if_true = first_.known[i];
    const auto& if_false = second_.known[i];
    if (!known_condition_ || !if_true || !if_false || a.shape() != b.shape() || a.dtype() != b.dtype())
      return std::nullopt;
    std::vector<Expr> elements;
    for (size_t k = 0; k < if_true->size(); ++k) {
      if (!is_outer((*if_true)[k], (*if_false)[k])) return std::nullopt;
      elements.push_back(cast(DType::i64, select(*known_condition_, (*if_true)[k], (*if_false)[k])));
    }
    const Tensor flat = topi::vector_of(elements);
    return compute("choice", a.shape(), [&](const tir::Indices& j) {
      return cast(a.dtype(), flat(flatten_indices(j, a.shape())));
    });
  }

  void give_padded(const Tensor& a, const Tensor& b) {
    if (a.dtype() != b.dtype()) fail("the branches differ in element type: {}", topi::describe({a, b}));
    if (a.rank() != b.rank()) refuse(fmt::format("different ranks ({})", topi::describe({a, b})));
    Shape room = a.shape();
    for (int axis = 0; axis < a.rank(); ++axis) {
      const Expr& x = a.shape()[axis];
      const Expr& y = b.shape()[axis];
      if (topi::is_same_extent(x, y)) continue;
      room[axis] = is_outer(x, y) ? simplify(max(x, y)) : tir::upper_bound(max(x, y));
      if (find_choice(x, y) == nullptr) choices_.push_back({{x, y}});
    }
    first_.give(call_, padded_to(a, room));
    second_.give(call_, padded_to(b, room));
  }

  Tensors add_node(const Tensor& condition) {
    for (const Choice& choice : choices_) {
      first_.give(call_, topi::full({}, choice.extents.first));
      second_.give(call_, topi::full({}, choice.extents.second));
    }
    Translator& translator = call_.translator();
    relay::Node node{.op = "branch",
                     .inputs = {call_.value_of(condition)},
                     .origins = {call_.origin()},
                     .action = relay::Branch()};
    return map_to_vector(add_control_flow(translator.graph(), std::move(node),
                                          {std::move(first_.fragment), std::move(second_.fragment)}),
                         [&](relay::ValueId result) { return translator.placeholder(result); });
  }

  void measure(Choice& choice, const Tensor& extent) {
    const tir::Interval a = tir::Analyzer().bounds(choice.extents.first);
    const tir::Interval b = tir::Analyzer().bounds(choice.extents.second);
    choice.measured =
        call_.measure_within(extent, {std::max<int64_t>(std::min(a.min, b.min), 0), std::max(a.max, b.max)});
  }

  const Choice* find_choice(const Expr& x, const Expr& y) const {
    const auto found = std::ranges::find(choices_, std::pair(x, y), &Choice::extents);
    return found == choices_.end() ? nullptr : &*found;
  }

  Shape true_shape(const Tensor& a, const Tensor& b) const {
    Shape shape = a.shape();
    for (int axis = 0; axis < a.rank(); ++axis) {
      if (const Choice* choice = find_choice(a.shape()[axis], b.shape()[axis]))
        shape[axis] = choice->measured;
    }
    return shape;
  }

  Call& call_;
  std::optional<Expr> known_condition_;  ///< If it follows from symbolic extents.
  BuiltArm first_;
  BuiltArm second_;
  std::vector<Choice> choices_;
};

}  // namespace

Operands emit_branch(Call& call, const Tensor& condition, const Arm& if_true, const Arm& if_false) {
  topi::require_boolean(condition);
  topi::only_element(condition);
  const auto elements = call.known_elements(condition);
  const auto known = elements ? std::optional(simplify(elements->front())) : std::nullopt;
  // Only the arm that is taken is imported, so the other need not make sense for these shapes.
  if (const auto taken = known ? known->as_int() : std::nullopt) return *taken != 0 ? if_true() : if_false();
  return BranchBuilder(call, known, if_true, if_false).emit(condition);
}

}  // namespace heddle::importer
