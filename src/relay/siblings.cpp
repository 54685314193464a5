#include "relay/siblings.h"

#include <algorithm>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "relay/formulas.h"
#include "relay/own_schedule.h"
#include "relay/uses.h"
#include "relay/wide.h"
#include "support/containers.h"
#include "support/error.h"
#include "tir/printer.h"
#include "tir/rewrite.h"
#include "topi/movement.h"
#include "topi/rules/patterns.h"

namespace heddle::relay {

using namespace tir;

namespace {

/// With so few rows, a product leaves most of a GPU idle, and a launch costs more than any lost fusion.
constexpr int64_t few_rows = 32;

/// A product with constant weights, and the node that adds a constant to each of its columns, if there is
/// one.
struct Projection {
  std::vector<size_t> nodes;
  ValueId result = 0;
  std::vector<Axis> axes;  ///< Of the result. The last are its columns.
  Expr formula;
  Expr sum;   ///< In the formula.
  Expr term;  ///< Of the sum.
  /// The loads of constants in the term and the formula. One index of each is the column.
  std::vector<Expr> constants;
};

class Merger {
 public:
  explicit Merger(Graph& graph)
      : graph_(graph), formulas_(graph), uses_(count_uses(graph)), users_(graph.values.size()) {
    for (size_t node = 0; node < graph.nodes.size(); ++node) {
      for (const ValueId input : graph.nodes[node].inputs) users_[input].push_back(node);
    }
  }

  bool run() {
    std::map<std::string, std::vector<Projection>> families;
    for (size_t node = 0; node < graph_.nodes.size(); ++node) {
      auto projection = projection_at(node);
      if (projection && pays(*projection))
        families[signature_of(*projection)].push_back(std::move(*projection));
    }
    std::map<size_t, const std::vector<Projection>*> by_first_node;
    for (const auto& [signature, family] : families) {
      if (family.size() > 1 && family.size() <= most_kernel_inputs)
        by_first_node[family[0].nodes[0]] = &family;
    }
    if (by_first_node.empty()) return false;

    const std::vector<Node> nodes = std::exchange(graph_.nodes, {});
    std::vector<bool> is_merged(nodes.size());
    for (size_t node = 0; node < nodes.size(); ++node) {
      if (by_first_node.contains(node)) merge(*by_first_node.at(node), nodes, is_merged);
      if (!is_merged[node]) graph_.nodes.push_back(nodes[node]);
    }
    return true;
  }

 private:
  bool is_constant(ValueId value) const { return graph_.values[value].constant.has_value(); }

  /// The input that is not a constant, of index math with one result that has just one such.
  std::optional<ValueId> data_of(const Node& node) const {
    std::vector<ValueId> data = node.inputs;
    std::erase_if(data, [&](ValueId input) { return is_constant(input); });
    const bool suits =
        data.size() == 1 && node.inputs.size() > 1 && node.outputs.size() == 1 && is_open(node);
    return suits ? std::optional(data[0]) : std::nullopt;
  }

  std::optional<Projection> projection_at(size_t node) {
    const auto data = data_of(graph_.nodes[node]);
    if (!data || users_[*data].size() < 2) return std::nullopt;
    const ValueId product = graph_.nodes[node].outputs[0];
    if (uses_[product] == 1 && users_[product].size() == 1 && data_of(graph_.nodes[users_[product][0]])) {
      if (auto biased = projection_of({node, users_[product][0]}, *data)) return biased;
    }
    return projection_of({node}, *data);
  }

  std::optional<Projection> projection_of(const std::vector<size_t>& nodes, ValueId data) {
    Projection projection{.nodes = nodes, .result = graph_.nodes[nodes.back()].outputs[0]};
    const Tensor result = formulas_.tensor_of(projection.result);
    if (result.rank() == 0 || !result.shape().back().as_int()) return std::nullopt;
    projection.axes = make_axes("i", result.shape());
    Analyzer known(projection.axes);
    projection.formula = formulas_.open_all(result(vars_of(projection.axes)), known, [&](ValueId value) {
      return contains(nodes, formulas_.producer_of(value).value());
    });

    std::vector<Expr> loads = loads_in(projection.formula);
    const auto sum =
        std::ranges::find_if(loads, [](const Expr& load) { return load->buffer->definition != nullptr; });
    if (sum == loads.end() || (*sum)->buffer.shape() != result.shape() ||
        (*sum)->operands != known.simplify(vars_of(projection.axes)))
      return std::nullopt;
    projection.sum = *sum;
    loads.erase(sum);
    const Definition& definition = *projection.sum->buffer->definition;
    if (!is_sum(*definition.combiner) || definition.reduced.size() != 1) return std::nullopt;
    known.bind(definition.reduced[0].var, definition.reduced[0].extent);
    projection.term = formulas_.term_of(projection.sum, {definition.reduced[0].var}, known);

    const Axis& column = projection.axes.back();
    Substitution hidden{{projection.sum, make_var("sum", projection.sum->dtype)}};
    for (const Expr& load : concatenate(loads_in(projection.term), loads)) {
      const auto value = formulas_.value_in(load);
      if (value == data && !uses(load, column.var)) continue;
      const auto axis = index_of(load->operands, column.var);
      const auto moves = [&](const Expr& index) { return uses(index, column.var); };
      // A constant that others read too would be stored twice.
      if (!value || !is_constant(*value) || uses_[*value] != 1 || !axis ||
          load->buffer.shape()[*axis] != column.extent || std::ranges::count_if(load->operands, moves) != 1)
        return std::nullopt;
      projection.constants.push_back(load);
      hidden[load] = make_var("constant", load->dtype);
    }
    if (uses(substitute(projection.formula, hidden), column.var) ||
        uses(substitute(projection.term, hidden), column.var) || !uses(projection.term, column.var))
      return std::nullopt;
    return projection;
  }

  /// Equal for projections that differ only in their columns.
  std::string signature_of(const Projection& projection) const {
    const Var& column = projection.axes.back().var;
    const Axis& summed = projection.sum->buffer->definition->reduced[0];
    Substitution plain{{projection.sum, make_var("sum", projection.sum->dtype)}};
    std::string text = fmt::format(
        "{} {} {}", data_of(graph_.nodes[projection.nodes[0]]).value(), to_text(summed.extent),
        topi::shape_text(topi::without(extents_of(projection.axes), std::ssize(projection.axes) - 1)));
    for (const Expr& load : projection.constants) {
      const Shape shape = topi::replaced(load->buffer.shape(), *index_of(load->operands, column), 1);
      plain[load] = Buffer(fmt::format("constant{}", plain.size()), load->dtype, shape)(load->operands);
      text += type_text(load->dtype, shape);
    }
    return text + to_text(substitute(projection.formula, plain)) +
           to_text(substitute(projection.term, plain));
  }

  /// Whether a node has one element for each of `input`'s, so that it could run as that is finished.
  bool could_follow(const Node& node, ValueId input) const {
    return is_open(node) && node.outputs.size() == 1 && !has_reduction(*node.definition) &&
           topi::is_same_extent(element_count(graph_.values[node.outputs[0]].shape),
                                element_count(graph_.values[input].shape));
  }

  /// What follows a product shares its kernel, and no longer can once the product is merged.
  bool pays(const Projection& projection) const {
    const Shape shape = extents_of(projection.axes);
    bool loses_work = false;
    for (ValueId value = projection.result;; value = graph_.nodes[users_[value][0]].outputs[0]) {
      if (std::cmp_not_equal(uses_[value], users_[value].size())) return false;
      const auto follows = [&](size_t user) { return could_follow(graph_.nodes[user], value); };
      if (users_[value].empty() || !std::ranges::all_of(users_[value], follows)) break;
      loses_work = users_[value].size() > 1 ||
                   std::ranges::any_of(
                       blocks_in(graph_.nodes[users_[value][0]].definition->body),
                       [](const Block* block) { return !topi::is_movement(block->assignments[0].value); });
      if (loses_work) break;
    }
    return !loses_work || topi::typical_size(topi::subrange(shape, 0, shape.size() - 1)) <= few_rows;
  }

  void merge(const std::vector<Projection>& family, const std::vector<Node>& nodes,
             std::vector<bool>& is_merged) {
    const Projection& first = family[0];
    const Var& column = first.axes.back().var;
    Substitution joined;
    Expr columns;
    for (size_t i = 0; i < first.constants.size(); ++i) {
      const Expr& load = first.constants[i];
      const auto axis = static_cast<int64_t>(*index_of(load->operands, column));
      const std::vector<ValueId> parts = map_to_vector(
          family, [&](const Projection& one) { return formulas_.value_in(one.constants[i]).value(); });
      const ValueId whole = add_node(graph_, {.op = "concat", .inputs = parts},
                                     [&](const Tensors& in) { return Tensors{topi::concat(in, axis)}; })[0];
      graph_.values[whole].name = join(parts, [&](ValueId part) { return graph_.values[part].name; }, "+");
      joined[load] = formulas_.tensor_of(whole)(load->operands);
      columns = graph_.values[whole].shape[axis];
    }

    const Shape shape = topi::replaced(extents_of(first.axes), first.axes.size() - 1, columns);
    const auto at = [&](const Expr& expr, const Indices& i) {
      return substitute(substitute(expr, joined), pair_up(vars_of(first.axes), i));
    };
    const Definition& sum = *first.sum->buffer->definition;
    const Tensor sums = reduce(first.sum->buffer.name(), shape, sum.reduced, *sum.combiner,
                               [&](const Indices& i) { return at(first.term, i); });
    joined[first.sum] = sums(vars_of(first.axes));
    Node merged{.op = nodes[first.nodes[0]].op};
    for (const Projection& one : family) {
      for (const size_t node : one.nodes) {
        merged.origins = concatenate(std::move(merged.origins), nodes[node].origins);
        is_merged[node] = true;
      }
    }
    formulas_.define(merged,
                     compute("columns", shape, [&](const Indices& i) { return at(first.formula, i); }));
    const ValueId all = add_node(graph_, std::move(merged))[0];

    Expr start = 0;
    for (const Projection& one : family) {
      Node view{.op = "slice", .inputs = {all}, .outputs = {one.result}};
      const Expr end = start + one.axes.back().extent;
      define_node(graph_, view,
                  [&](const Tensors& in) { return Tensors{topi::slice(in[0], {{-1, start, end}})}; });
      graph_.nodes.push_back(std::move(view));
      start = end;
    }
  }

  Graph& graph_;
  Formulas formulas_;
  const std::vector<int> uses_;
  std::vector<std::vector<size_t>> users_;  ///< By value: a node for each time that one reads it.
};

}  // namespace

void merge_sibling_products(Graph& graph, const Evaluator& evaluate) {
  for (Node& node : graph.nodes) {
    for (Graph& region : node.regions) merge_sibling_products(region, evaluate);
  }
  if (Merger(graph).run()) fold_constants(graph, evaluate);
}

}  // namespace heddle::relay
