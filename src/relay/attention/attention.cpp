#include "relay/attention/attention.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <optional>
#include <set>
#include <utility>
#include <vector>

#include "relay/attention/masks.h"
#include "relay/attention/softmax.h"
#include "relay/own_schedule.h"
#include "relay/passes.h"
#include "relay/uses.h"
#include "support/containers.h"
#include "support/dtype.h"
#include "tir/extents.h"
#include "tir/rewrite.h"
#include "topi/rules/patterns.h"
#include "topi/softmax_product.h"

namespace heddle::relay {

using namespace tir;

namespace {

/// How many nodes before a product are searched for the one that gives its scores.
constexpr size_t most_searched_nodes = 48;
/// A kernel holds whole heads, in registers and shared memory or in cache.
constexpr int64_t largest_head_bytes = 1024;
/// With no more keys than this, there is no tile to pass over.
constexpr int64_t keys_in_a_tile = 64;

bool sums_products(const std::optional<Combiner>& combiner, const Expr& term) {
  return combiner && is_sum(*combiner) && is_float(term->dtype) && term->op == Op::mul &&
         std::ranges::all_of(term->operands,
                             [](const Expr& factor) { return without_rounding(factor)->op == Op::load; });
}

bool is_product(const Node& node) {
  return node.outputs.size() == 1 &&
         std::ranges::any_of(blocks_in(node.definition->body), [](const Block* block) {
           return sums_products(block->combiner, block->assignments[0].value);
         });
}

/// The one reduction in `formula`, if that is a sum of products along one axis.
std::optional<Expr> product_in(const Expr& formula) {
  std::vector<Expr> loads = loads_in(formula);
  std::erase_if(loads, [](const Expr& load) { return !load->buffer->definition; });
  if (loads.size() != 1) return std::nullopt;
  const Definition& definition = *loads[0]->buffer->definition;
  return definition.reduced.size() == 1 && sums_products(definition.combiner, definition.values[0])
             ? std::optional(loads[0])
             : std::nullopt;
}

/// `sum over key of softmax(score(product)) * value`, where `product` is `sum over depth of query *
/// key_element`.
struct Attention {
  std::vector<Axis> batch;
  Axis row = make_axis("row", 1);
  Axis column;
  Axis key;
  Axis depth;
  /// For the axes of the batch, the row and the column, their values in terms of those of the outer sum.
  Indices place;

  Scaled query;
  Scaled key_element;
  Scaled value;
  Var product;
  Softmax softmax;
  std::set<size_t> nodes;  ///< Those that it takes the place of, other than the last.

  Analyzer known() const { return Analyzer(concatenate(batch, {row, column, key, depth})); }
  bool moves_keys(const Var& var) const { return uses(key_element.rest, var) || uses(value.rest, var); }
};

/// Heads that share their keys and values can be the rows of one query each, which then load those once.
void take_rows_from_groups(Attention& attention) {
  for (size_t i = 0; i < attention.batch.size(); ++i) {
    const Axis heads = attention.batch[i];
    int64_t size = 0;
    visit(attention.value.rest, [&](const Expr& part) {
      if (part->op == Op::floor_div && part->operands[0] == heads.var)
        size = part->operands[1].as_int().value_or(0);
    });
    if (size < 2 || heads.extent.as_int().value_or(1) % size != 0) continue;
    Attention grouped = attention;
    grouped.batch[i] = make_axis("group", heads.extent.int_value() / size);
    grouped.row = make_axis("row", size);
    grouped.place[i] = floor_div(heads.var, size);
    grouped.place[attention.batch.size()] = floor_mod(heads.var, size);
    for (Expr* expr :
         {&grouped.query.rest, &grouped.key_element.rest, &grouped.value.rest, &grouped.softmax.score})
      *expr = grouped.known().simplify(
          substitute(*expr, {{heads.var, grouped.batch[i].var * size + grouped.row.var}}));
    if (grouped.moves_keys(grouped.row.var)) continue;
    attention = std::move(grouped);
    return;
  }
}

/// Gives each axis of the outer sum its role. Those of extent 1 have none.
bool assign_axes(Attention& attention, std::vector<Axis> axes) {
  std::erase_if(axes, [](const Axis& axis) { return topi::is_one(axis.extent); });
  const auto take_last = [&](Axis& role, const auto& suits) {
    const auto axis =
        std::find_if(axes.rbegin(), axes.rend(), [&](const Axis& one) { return suits(one.var); });
    if (axis == axes.rend()) return false;
    role = *axis;
    axes.erase(axis.base() - 1);
    return true;
  };
  const auto moves_only_values = [&](const Var& var) {
    return !uses(attention.query.rest, var) && !uses(attention.key_element.rest, var) &&
           !uses(attention.softmax.score, var) && uses(attention.value.rest, var);
  };
  if (!take_last(attention.column, moves_only_values)) return false;
  const bool has_rows = take_last(attention.row, [&](const Var& var) { return !attention.moves_keys(var); });
  attention.batch = axes;
  attention.place =
      concatenate(vars_of(axes), {has_rows ? attention.row.var : Expr(0), attention.column.var});
  if (!has_rows) take_rows_from_groups(attention);
  return true;
}

bool is_worth_fusing(const Attention& attention, const Target& target) {
  const auto fits = [](const Axis& axis, const Expr& element) {
    const int64_t size = axis.extent.as_int().value_or(0);
    return size > 0 &&
           size * static_cast<int64_t>(size_of(topi::working_dtype(element->dtype))) <= largest_head_bytes;
  };
  if (!fits(attention.depth, attention.query.rest) || !fits(attention.column, attention.value.rest) ||
      upper_bound(attention.key.extent) < 2 ||
      topi::is_empty(extents_of(concatenate(attention.batch, {attention.row}))))
    return false;
  // A CPU runs its vectors along the rows.
  return target.is_gpu() || topi::typical_size(attention.row.extent) >= 2 * target.vector_lanes(DType::f32);
}

class Fuser {
 public:
  Fuser(const Graph& graph, const Target& target)
      : graph_(graph),
        target_(target),
        uses_(count_uses(graph)),
        formulas_(graph),
        masks_(graph, formulas_) {}

  /// The node that replaces the one at `position`, if that ends an attention.
  std::optional<Node> fuse(size_t position) {
    const Node& last = graph_.nodes[position];
    if (!is_open(last) || !is_product(last)) return std::nullopt;
    for (const std::set<size_t>& members : chains_before(position)) {
      if (auto node = fused_node(last, members)) return node;
    }
    return std::nullopt;
  }

 private:
  /// For each product not far before a node, it and the nodes between them, if nothing else reads any of
  /// those.
  std::vector<std::set<size_t>> chains_before(size_t last) const {
    std::vector<size_t> near{last};
    std::vector<size_t> products;
    for (size_t i = 0; i < near.size() && near.size() < most_searched_nodes; ++i) {
      for (const ValueId input : graph_.nodes[near[i]].inputs) {
        const auto node = formulas_.producer_of(input);
        if (node && graph_.nodes[*node].outputs.size() == 1)
          push_unique(is_product(graph_.nodes[*node]) ? products : near, *node);
      }
    }
    std::ranges::sort(near);

    std::vector<std::set<size_t>> chains;
    for (const size_t product : products) {
      std::set<size_t> members{product};
      int uses_outside = uses_[graph_.nodes[product].outputs[0]];
      for (const size_t node : near) {
        const auto reads = std::ranges::count_if(graph_.nodes[node].inputs,
                                                 [&](ValueId input) { return is_among(members, input); });
        uses_outside -= static_cast<int>(reads);
        if (reads == 0 || node == last) continue;
        members.insert(node);
        uses_outside += uses_[graph_.nodes[node].outputs[0]];
      }
      const auto may_fail = [&](size_t node) { return checks_indices(graph_.nodes[node]); };
      if (uses_outside == 0 && members.size() > 1 && std::ranges::none_of(members, may_fail))
        chains.push_back(std::move(members));
    }
    return chains;
  }

  bool is_among(const std::set<size_t>& nodes, ValueId value) const {
    const auto producer = formulas_.producer_of(value);
    return producer && nodes.contains(*producer);
  }

  /// Follows an operand back through views, widenings and constant factors, to where it is stored.
  Scaled stored_operand(const Expr& factor, const Analyzer& known, std::set<size_t>& passed) {
    Scaled operand = split_factor(factor, false);
    while (const auto value = formulas_.value_in(operand.rest)) {
      if (!formulas_.producer_of(*value) || contains(map_to_vector(graph_.outputs, &Output::value), *value))
        break;
      const Scaled source = split_factor(formulas_.open(operand.rest, known), false);
      const double total = source.factor * operand.factor;
      if (!formulas_.value_in(source.rest) || loads_in(source.rest).size() != 1 ||
          !std::isnormal(static_cast<float>(total * total)))
        break;
      operand = {source.rest, total};
      passed.insert(*formulas_.producer_of(*value));
    }
    return operand;
  }

  /// `sum` is an element of the outer sum, at its own axes.
  std::optional<Attention> match(const Expr& sum, const std::set<size_t>& members) {
    const Definition& outer = *sum->buffer->definition;
    Attention attention{.key = outer.reduced[0], .nodes = members};
    Analyzer known(concatenate(outer.spatial, outer.reduced));
    const auto inside = [&](ValueId value) { return is_among(members, value); };
    const auto reads_inside = [&](const Expr& expr) {
      return std::ranges::any_of(loads_in(expr), [&](const Expr& load) {
        const auto value = formulas_.value_in(load);
        return !value || inside(*value);
      });
    };
    std::vector<Expr> factors = formulas_.term_of(sum, {attention.key.var}, known)->operands;
    if (reads_inside(factors[1])) std::swap(factors[0], factors[1]);
    const auto softmax = match_softmax(formulas_, factors[0], attention.key, known, inside);
    const auto product = softmax && !reads_inside(factors[1]) ? product_in(softmax->score) : std::nullopt;
    if (!product) return std::nullopt;

    attention.depth = make_axis("d", (*product)->buffer->definition->reduced[0].extent);
    known.bind(attention.depth.var, attention.depth.extent);
    std::vector<Expr> operands = formulas_.term_of(*product, {attention.depth.var}, known)->operands;
    if (uses(operands[0], attention.key.var)) std::swap(operands[0], operands[1]);
    if (uses(operands[0], attention.key.var) || std::ranges::any_of(operands, reads_inside))
      return std::nullopt;

    attention.query = stored_operand(operands[0], known, attention.nodes);
    attention.key_element = stored_operand(operands[1], known, attention.nodes);
    attention.value = stored_operand(factors[1], known, attention.nodes);
    // A GPU multiplies 16-bit operands as they are stored.
    const DType stored = attention.query.rest->dtype;
    if (!target_.is_gpu() || attention.key_element.rest->dtype != stored ||
        topi::working_dtype(stored) != (*product)->dtype) {
      for (Scaled* operand : {&attention.query, &attention.key_element})
        operand->rest = cast((*product)->dtype, operand->rest);
    }
    attention.product = make_var("product", (*product)->dtype);
    const double factor = attention.query.factor * attention.key_element.factor;
    attention.softmax = *softmax;
    attention.softmax.score = substitute(
        softmax->score, {{*product, factor == 1 ? attention.product : attention.product * factor}});
    return assign_axes(attention, outer.spatial) ? std::optional(attention) : std::nullopt;
  }

  Tensor define(const Attention& attention) {
    const auto stage = [&](const std::string& name, const std::vector<Axis>& own, const Expr& element) {
      const std::vector<Axis> axes = concatenate(attention.batch, own);
      return compute(name, extents_of(axes),
                     [&](const Indices& i) { return substitute(element, pair_up(vars_of(axes), i)); });
    };
    MaskedScore masked =
        masks_.separate(attention.softmax.score, attention.row, attention.key, attention.known(),
                        upper_bound(attention.key.extent) > keys_in_a_tile);
    const DType score_type = topi::working_dtype(masked.score->dtype);
    double sharpness = 1;
    if (const Scaled scaled = split_factor(masked.score, true);
        scaled.rest == attention.product && scaled.factor > 0 &&
        std::isnormal(static_cast<float>(scaled.factor))) {
      masked.score = attention.product;
      sharpness = scaled.factor;
    }
    const Expr score = if_then_else(masked.visible, cast(score_type, masked.score), lowest(score_type));
    const std::vector<Var> named =
        concatenate(vars_of(attention.batch), {attention.row.var, attention.key.var, attention.product});
    return topi::softmax_product({
        .queries = stage("queries", {attention.row, attention.depth}, attention.query.rest),
        .keys = stage("keys", {attention.key, attention.depth}, attention.key_element.rest),
        .values = stage("values", {attention.key, attention.column}, attention.value.rest),
        .score =
            [&](const Expr& product, const Indices& i) {
              return substitute(score, pair_up(named, concatenate(i, {product})));
            },
        .sharpness = sharpness,
        .in_base_two = target_.is_gpu(),
        .empty_rows_are_zero = attention.softmax.empty_rows_are_zero,
        .nan_weights_are_zero = attention.softmax.nan_weights_are_zero,
    });
  }

  std::optional<Node> fused_node(const Node& last, const std::set<size_t>& members) {
    const Tensor stored = formulas_.tensor_of(last.outputs[0]);
    const std::vector<Axis> axes = make_axes("i", stored.shape());
    const Expr formula = formulas_.open(stored(vars_of(axes)), Analyzer(axes));
    const auto sum = product_in(formula);
    if (!sum) return std::nullopt;
    const std::vector<Var> own = vars_of((*sum)->buffer->definition->spatial);
    auto attention = match((*sum)->buffer(own), members);
    if (!attention || !is_worth_fusing(*attention, target_)) return std::nullopt;
    // Matrix instructions take 16-bit weights, whose rounding only a 16-bit result can hide.
    if (!target_.is_gpu() || attention->value.rest->dtype != stored.dtype() || (*sum)->dtype != DType::f32)
      attention->value.rest = cast((*sum)->dtype, attention->value.rest);

    Expr element = define(*attention)(substitute(attention->place, pair_up(own, (*sum)->operands)));
    if (attention->value.factor != 1) element = element * attention->value.factor;
    Node node{.op = "attention", .outputs = last.outputs};
    for (const size_t part : attention->nodes)
      node.origins = concatenate(node.origins, graph_.nodes[part].origins);
    node.origins = concatenate(node.origins, last.origins);
    formulas_.define(node, compute("attention", stored.shape(), [&](const Indices& i) {
                       return substitute(substitute(formula, {{*sum, element}}), pair_up(vars_of(axes), i));
                     }));
    return node;
  }

  const Graph& graph_;
  const Target& target_;
  const std::vector<int> uses_;
  Formulas formulas_;
  Masks masks_;
};

/// Returns whether it changed anything.
bool replace_attention(Graph& graph, const Target& target) {
  bool is_changed = false;
  std::map<size_t, Node> replacements;
  Fuser fuser(graph, target);
  for (size_t i = 0; i < graph.nodes.size(); ++i) {
    for (Graph& region : graph.nodes[i].regions) is_changed |= replace_attention(region, target);
    if (auto node = fuser.fuse(i)) replacements.emplace(i, std::move(*node));
  }
  for (auto& [position, node] : replacements) graph.nodes[position] = std::move(node);
  return is_changed || !replacements.empty();
}

}  // namespace

void fuse_attention(Graph& graph, const Target& target) {
  if (replace_attention(graph, target)) remove_dead_code(graph);
}

}  // namespace heddle::relay
