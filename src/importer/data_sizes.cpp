#include "importer/data_sizes.h"

#include <algorithm>

#include "importer/call.h"
#include "importer/sizes.h"
#include "importer/translator.h"
#include "support/containers.h"
#include "support/dtype.h"
#include "support/error.h"
#include "tir/analyzer.h"
#include "tir/integer_form.h"
#include "tir/rewrite.h"
#include "topi/creation.h"
#include "topi/functions.h"

namespace heddle::importer {
namespace {

using relay::ValueId;
using tir::Op;
using tir::Var;

/// Shape arithmetic stays far below both.
constexpr int64_t most_elements = 64;
constexpr int most_depth = 32;

/// Nobody plans memory for a bound as large as that of a 32-bit integer.
bool is_open(int64_t bound) { return bound <= INT32_MIN || bound >= INT32_MAX; }
bool is_open(tir::Interval range) { return is_open(range.min) || is_open(range.max); }

std::optional<int64_t> small_size(const relay::Value& value) {
  const auto size = element_count(value.shape).as_int();
  return size <= most_elements ? size : std::nullopt;
}

/// A shape may have passed through i32 or floats on its way.
Expr without_cast(const Expr& element) {
  return element->op == Op::cast && element->operands[0]->dtype == DType::i64 ? element->operands[0]
                                                                              : element;
}

Expr as_extent(const Expr& element) { return cast(DType::i64, without_cast(element)); }

}  // namespace

Shape DataSizes::positions(Call& call, ValueId value) {
  const std::optional<Elements> found = elements(call, value);
  if (!found) return map_to_vector(known_.elements(value), as_extent);  // Which says what is in the way.
  return map_to_vector(*found, [&](const Expr& element) {
    tir::Substitution symbols;
    for (const Var& stand_in : stand_ins_in(element)) symbols[stand_in] = measure(call, stand_in);
    return substitute(as_extent(element), symbols);
  });
}

Shape DataSizes::extents(Call& call, ValueId value) {
  const Unknown* cause = cause_of_open_extent(call, value);
  if (cause == nullptr) return positions(call, value);
  throw OpenSize(
      fmt::format("a size depends on \"{}\", which has no bound: give it a range with dims or --dim",
                  cause->name),
      cause->name, contains(graph_.inputs, cause->value) ? graph_.values[cause->value].name : "");
}

bool DataSizes::follows_an_input(Call& call, ValueId value) {
  const Unknown* cause = cause_of_open_extent(call, value);
  return cause != nullptr && contains(graph_.inputs, cause->value);
}

void DataSizes::forget_nodes_from(size_t first) {
  elements_.clear();
  for (auto& [stand_in, unknown] : unknowns_) {
    if (unknown.measured_at >= first) unknown.symbol = Var();
  }
}

std::optional<DataSizes::Elements> DataSizes::elements(Call& call, ValueId value, int depth) {
  if (const auto found = elements_.find(value); found != elements_.end()) return found->second;
  const auto are_usable = [&](const Elements& all) {
    return std::ranges::all_of(all, [&](const Expr& element) { return is_usable(element); });
  };
  if (auto known = known_.find(value); known && are_usable(*known)) return known;
  const std::optional<int64_t> size = small_size(graph_.values[value]);
  if (!size) return std::nullopt;

  const DType dtype = graph_.values[value].dtype;
  const std::optional<Elements> derived = derive(call, value, depth);
  if (is_float(dtype)) return elements_[value] = derived && are_usable(*derived) ? derived : std::nullopt;
  Elements all;
  for (int64_t k = 0; k < *size; ++k) {
    const bool is_formula =
        derived && is_usable((*derived)[k]) && !options_.data_sizes.contains(name_of(value, k));
    all.push_back(
        is_formula ? (*derived)[k]
                   : cast(dtype, stand_in_for(call, value, k, derived ? cause_in((*derived)[k]) : nullptr)));
  }
  return elements_[value] = all;
}

std::optional<DataSizes::Elements> DataSizes::derive(Call& call, ValueId value, int depth) {
  const relay::Node* producer = known_.producer_of(value);
  if (producer == nullptr || !is_computed(*producer) || depth > most_depth) return std::nullopt;
  const relay::Node node = *producer;  // Measuring adds nodes to the graph.
  if (has_reduction(*node.definition)) return std::nullopt;
  std::vector<Elements> inputs;
  for (const ValueId input : node.inputs) {
    std::optional<Elements> found =
        small_size(graph_.values[input]) ? elements(call, input, depth + 1) : std::nullopt;
    if (!found) return std::nullopt;
    inputs.push_back(*std::move(found));
  }
  try {
    return run_on_elements(*node.definition, inputs)[*index_of(node.outputs, value)];
  } catch (const Error&) {
    return std::nullopt;  // Such as a Gather whose index is unknown.
  }
}

bool DataSizes::is_usable(const Expr& element) const {
  if (element->op == Op::constant) return true;
  const Expr formula = without_cast(element);
  if (!is_size_formula(formula)) return false;
  const std::vector<Var> stand_ins = stand_ins_in(formula);
  if (stand_ins.empty() || formula->op == Op::variable) {
    return stand_ins.empty() || formula == element || tir::integer_form(cast(DType::i64, element)) == formula;
  }
  if (tir::integer_form(cast(DType::i64, element))->reads_data) return false;
  const auto is_unbounded = [](const Var& stand_in) { return is_open(stand_in->range); };
  const auto open = std::ranges::find_if(stand_ins, is_unbounded);
  if (formula->dtype == DType::boolean) return open == stand_ins.end();
  // Where a number is cut off, only a small offset from it still means what it did.
  const Expr rest = open == stand_ins.end() ? formula : simplify(formula - *open);
  return std::ranges::none_of(stand_ins_in(rest), is_unbounded) && !is_open(tir::Analyzer().bounds(rest));
}

std::vector<Var> DataSizes::stand_ins_in(const Expr& element) const {
  std::vector<Var> found;
  visit(element, [&](const Expr& part) {
    if (unknowns_.contains(part)) found.push_back(part);
  });
  return found;
}

const DataSizes::Unknown* DataSizes::cause_in(const Expr& element) const {
  for (const Var& stand_in : stand_ins_in(element)) {
    const Unknown& unknown = unknowns_.at(stand_in);
    if (is_open(stand_in->range)) return unknown.cause != nullptr ? unknown.cause : &unknown;
  }
  return nullptr;
}

const DataSizes::Unknown* DataSizes::cause_of_open_extent(Call& call, ValueId value) {
  for (const Expr& element : elements(call, value).value_or(Elements())) {
    const Unknown* cause = cause_in(element);
    if (cause != nullptr && is_open(std::max<int64_t>(tir::Analyzer().bounds(as_extent(element)).max, 0)))
      return cause;
  }
  return nullptr;
}

std::string DataSizes::name_of(ValueId value, int64_t position) const {
  const relay::Value& whole = graph_.values[value];
  const bool is_a_dimension = std::ranges::any_of(options_.shapes, [&](const auto& input) {
    return contains(map_to_vector(input.second, &DeclaredDim::name), whole.name);
  });
  return small_size(whole) == 1 && !is_a_dimension ? whole.name : fmt::format("{}[{}]", whole.name, position);
}

Var DataSizes::stand_in_for(Call& call, ValueId value, int64_t position, const Unknown* cause) {
  const std::string name = name_of(value, position);
  const SizeRange* given = options_.data_sizes.contains(name) ? &options_.data_sizes.at(name) : nullptr;
  const auto [entry, is_new] = stand_ins_.try_emplace({value, position});
  if (is_new) {
    tir::Interval range = given != nullptr ? tir::Interval{given->min, given->max} : ranges_.of(value);
    if (const DType dtype = graph_.values[value].dtype; dtype != DType::u64)
      range = {std::max(range.min, tir::lowest(dtype).int_value()),
               std::min(range.max, tir::highest(dtype).int_value())};
    entry->second = tir::make_dim(name, range, given != nullptr ? given->typical : 0);
    unknowns_[entry->second] = {value, position, name, cause};
  }
  if (given != nullptr && !unknowns_.at(entry->second).symbol.defined()) {
    // Formulas may rely on the range without naming the symbol. This use keeps the measurement that checks
    // it.
    const Expr is_inside = measure(call, entry->second) <= given->max;
    graph_.nodes.push_back(
        {.op = "require", .origins = {call.origin()}, .action = relay::Require{is_inside, ""}});
  }
  return entry->second;
}

Var DataSizes::measure(Call& call, const Var& stand_in) {
  Unknown& unknown = unknowns_.at(stand_in);
  if (unknown.symbol.defined()) return unknown.symbol;
  const Tensor source = call.translator().placeholder(unknown.value);
  Expr number = cast(DType::i64, source(unflatten_index(unknown.position, source.shape())));
  tir::Interval range = stand_in->range;
  if (range.min < -largest_range) number = max(number, range.min = -largest_range);
  if (range.max > largest_range) number = min(number, range.max = largest_range);
  const ValueId scalar = call.value_of(topi::full({}, number));

  const int uses = ++uses_of_name_[unknown.name];
  unknown.symbol = tir::make_dim(uses == 1 ? unknown.name : fmt::format("{}#{}", unknown.name, uses), range,
                                 stand_in->typical);
  unknown.measured_at = graph_.nodes.size();
  graph_.nodes.push_back({.op = "measure",
                          .inputs = {scalar},
                          .origins = {call.origin()},
                          .action = relay::Measure{unknown.symbol}});
  return unknown.symbol;
}

}  // namespace heddle::importer
