// A region's results have fixed types, so those that differ in size between the arms are padded to one size.
// Their true extents come out beside them, and are measured.

#include "importer/control.h"
#include "importer/sequence.h"
#include "importer/sizes.h"
#include "importer/translator.h"
#include "relay/regions.h"
#include "support/containers.h"
#include "support/dtype.h"
#include "support/error.h"
#include "tir/analyzer.h"
#include "tir/extents.h"
#include "tir/rewrite.h"
#include "topi/corners.h"
#include "topi/creation.h"

namespace heddle::importer {
namespace {

using Elements = std::optional<std::vector<Expr>>;

/// One arm, whose nodes are out of the graph.
struct BuiltArm {
  Operands operands;
  std::vector<Elements> known;  ///< By operand.
  relay::Fragment fragment;

  BuiltArm(Call& call, const Arm& arm) {
    extend(call, [&] {
      operands = arm();
      for (const Operand& operand : operands) {
        const auto* tensor = std::get_if<Tensor>(&operand);
        known.push_back(tensor == nullptr || is_float(tensor->dtype()) ? Elements()
                                                                       : call.known_elements(*tensor));
      }
    });
  }

  /// Takes the nodes that `action` adds.
  void extend(Call& call, const std::function<void()>& action) {
    const size_t start = call.translator().node_count();
    action();
    for (relay::Node& node : call.translator().take_nodes_since(start))
      fragment.nodes.push_back(std::move(node));
  }

  void give(Call& call, const Tensor& result) {
    extend(call, [&] { fragment.results.push_back(call.value_of(result)); });
  }

  /// Nothing if the sequence has no items.
  std::optional<Run> pack(Call& call, const Sequence& sequence) {
    std::optional<Run> run;
    if (length_of({sequence.parts}) != Expr(0)) extend(call, [&] { run = packed(call, {sequence.parts}); });
    return run;
  }

  /// Whether the expression has a meaning outside the arm.
  bool is_outer(const Expr& expr) const { return !is_measured_by(fragment.nodes, expr); }

  Run empty_like(const Run& run) const {
    const Shape shape = map_to_vector(
        run.items.shape(), [&](const Expr& extent) { return is_outer(extent) ? extent : Expr(0); });
    return run_of(topi::full(topi::replaced(shape, 0, 0), tir::int_constant(run.items.dtype(), 0)));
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
  }

  Operands emit(const Tensor& condition) {
    std::vector<Reader> readers;
    for (size_t i = 0; i < first_.operands.size(); ++i) readers.push_back(merge(i));
    const Tensors outputs = add_node(condition);
    for (size_t k = 0; k < choices_.size(); ++k) measure(choices_[k], outputs[pairs_.size() + k]);
    Tensors results;
    for (size_t k = 0; k < pairs_.size(); ++k)
      results.push_back(call_.emit("crop", topi::cropped_to(outputs[k], true_shape(pairs_[k]))));
    return map_to_vector(readers, [&](const Reader& read) { return read(results); });
  }

 private:
  /// Makes an operand from the node's results.
  using Reader = std::function<Operand(std::span<const Tensor>)>;

  /// An extent that differs between the arms.
  struct Choice {
    std::pair<Expr, Expr> extents;
    Expr measured;
  };

  [[noreturn]] static void refuse(const std::string& what) {
    fail("the branches give {}, which is supported only if the condition is known at compile time", what);
  }

  bool is_outer(const Expr& a, const Expr& b) const { return first_.is_outer(a) && second_.is_outer(b); }

  Reader merge(size_t i) {
    const Operand& a = first_.operands[i];
    const Operand& b = second_.operands[i];
    if (a.index() != b.index()) refuse("values of different kinds");
    if (const auto* sequence = std::get_if<Sequence>(&a)) return merge(*sequence, std::get<Sequence>(b));
    if (!std::holds_alternative<Tensor>(a)) return [](auto) { return Operand(); };
    if (const auto chosen = known_result(i)) return [=](auto) { return Operand(*chosen); };
    return [first = give({std::get<Tensor>(a)}, {std::get<Tensor>(b)})](auto results) {
      return Operand(results[first]);
    };
  }

  Reader merge(const Sequence& a, const Sequence& b) {
    if (a.earlier != b.earlier) refuse("sequences from different trips");
    const auto items_of_a = separate_items(a);
    const auto items_of_b = separate_items(b);
    if (items_of_a && items_of_b && a.parts.size() == b.parts.size()) {
      return [a, first = give(*items_of_a, *items_of_b)](auto results) {
        const auto items = results.subspan(first, a.parts.size());
        return Operand(Sequence{{items.begin(), items.end()}, a.earlier});
      };
    }
    std::optional<Run> x = first_.pack(call_, a);
    std::optional<Run> y = second_.pack(call_, b);
    if (!x && !y) return [a](auto) { return Operand(Sequence{.earlier = a.earlier}); };
    const Run run_of_a = x ? *x : second_.empty_like(y.value());
    const Run run_of_b = y ? *y : first_.empty_like(run_of_a);
    if (run_of_a.shape.size() != run_of_b.shape.size()) refuse("sequences whose items differ in rank");
    Ints ragged = ragged_axes(run_of_a);
    for (const int64_t axis : ragged_axes(run_of_b)) push_unique(ragged, axis);
    return
        [a, ragged, first = give(to_tensors(run_of_a, ragged), to_tensors(run_of_b, ragged))](auto results) {
          return Operand(Sequence{{from_tensors(results.subspan(first), ragged)}, a.earlier});
        };
  }

  /// Shapes that are chosen by shapes stay known.
  topi::OptionalTensor known_result(size_t i) const {
    const auto& a = std::get<Tensor>(first_.operands[i]);
    const auto& b = std::get<Tensor>(second_.operands[i]);
    const Elements& if_true = first_.known[i];
    const Elements& if_false = second_.known[i];
    if (!if_true || !if_false || if_true->empty() || a.shape() != b.shape() || a.dtype() != b.dtype())
      return std::nullopt;
    if (!known_condition_ && *if_true != *if_false) return std::nullopt;
    const Expr condition = known_condition_.value_or(tir::boolean(true));
    std::vector<Expr> elements;
    for (size_t k = 0; k < if_true->size(); ++k) {
      if (!is_outer((*if_true)[k], (*if_false)[k])) return std::nullopt;
      elements.push_back(cast(DType::i64, select(condition, (*if_true)[k], (*if_false)[k])));
    }
    const Tensor flat = topi::vector_of(elements);
    return compute("choice", a.shape(), [&](const tir::Indices& j) {
      return cast(a.dtype(), flat(flatten_indices(j, a.shape())));
    });
  }

  /// Adds results to the arms, and gives the position of the first.
  size_t give(const Tensors& if_true, const Tensors& if_false) {
    for (size_t k = 0; k < if_true.size(); ++k) give_padded(if_true[k], if_false[k]);
    return pairs_.size() - if_true.size();
  }

  void give_padded(const Tensor& a, const Tensor& b) {
    if (a.dtype() != b.dtype()) fail("the branches differ in element type: {}", topi::describe({a, b}));
    if (a.rank() != b.rank()) refuse(fmt::format("different ranks ({})", topi::describe({a, b})));
    Shape room = a.shape();
    for (int axis = 0; axis < a.rank(); ++axis) {
      const Expr& x = a.shape()[axis];
      const Expr& y = b.shape()[axis];
      if (is_outer(x, y) && topi::is_same_extent(x, y)) continue;
      room[axis] = is_outer(x, y) ? simplify(max(x, y)) : tir::upper_bound(max(x, y));
      if (find_choice(x, y) == nullptr) choices_.push_back({{x, y}});
    }
    first_.give(call_, topi::padded_to(a, room));
    second_.give(call_, topi::padded_to(b, room));
    pairs_.emplace_back(a.shape(), b.shape());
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

  Shape true_shape(const std::pair<Shape, Shape>& shapes) const {
    Shape shape = shapes.first;
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (const Choice* choice = find_choice(shape[axis], shapes.second[axis]))
        shape[axis] = choice->measured;
    }
    return shape;
  }

  Call& call_;
  std::optional<Expr> known_condition_;  ///< If it follows from symbolic extents.
  BuiltArm first_;
  BuiltArm second_;
  std::vector<std::pair<Shape, Shape>> pairs_;  ///< By result of the node: its shape in each arm.
  std::vector<Choice> choices_;
};

Expr negated(const Expr& condition) {
  const std::vector<Expr>& sides = condition->operands;
  switch (condition->op) {
    case tir::Op::eq: return ne(sides[0], sides[1]);
    case tir::Op::ne: return eq(sides[0], sides[1]);
    case tir::Op::lt: return sides[1] <= sides[0];
    case tir::Op::le: return sides[1] < sides[0];
    default: return simplify(!condition);
  }
}

bool changes_between_trips(Call& call, const Expr& condition) {
  bool changes = false;
  for (const Expr& iteration : call.translator().iterations())
    visit(iteration,
          [&](const Expr& part) { changes |= part->op == tir::Op::variable && uses(condition, part); });
  return changes;
}

}  // namespace

Operands emit_branch(Call& call, const Tensor& condition, const Arm& if_true, const Arm& if_false) {
  const std::optional<Expr> known = known_condition(call, condition);
  // Only the arm that is taken is imported, so the other need not make sense for these shapes.
  if (const auto taken = known ? known->as_int() : std::nullopt) return *taken != 0 ? if_true() : if_false();
  const auto build = [&] { return BranchBuilder(call, known, if_true, if_false).emit(condition); };
  if (!known || changes_between_trips(call, *known)) return build();
  const size_t start = call.translator().node_count();
  try {
    return build();
  } catch (const OpenSize&) {
    throw;  // The caller can cure it.
  } catch (const Error& error) {
    // As in "squeeze this axis if its size is 1": the module serves the sizes that choose as typical ones do.
    call.translator().take_nodes_since(start);
    const bool is_taken = tir::typical_value(*known) != 0;
    const Expr need = is_taken ? *known : negated(*known);
    call.require(need, fmt::format("{}, because {}", describe_need(need), error.what()));
    return is_taken ? if_true() : if_false();
  }
}

}  // namespace heddle::importer
