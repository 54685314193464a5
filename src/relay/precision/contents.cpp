#include "relay/precision/contents.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <map>
#include <unordered_map>

#include "support/dtype.h"
#include "tir/rewrite.h"

namespace heddle::relay::precision {
namespace {

using tir::Expr;
using tir::Op;
using Kind = Contents::Kind;

bool is_in_range(double magnitude, DType dtype) {
  const double least_normal = dtype == DType::f16 ? 0x1p-14 : std::numeric_limits<float>::min();
  return magnitude >= least_normal && std::isfinite(round_to(dtype, magnitude));
}

/// An infinity is the same in every type.
double scale_of(double number, DType dtype) {
  return !std::isfinite(number) || is_in_range(std::abs(number), dtype) ? 1 : std::abs(number);
}

Contents of_constant(const Array& array, DType dtype) {
  const std::span<const float> elements = array.elements<const float>();
  float largest = 0;
  for (const float element : elements) {
    if (std::abs(element) > largest && std::isfinite(element)) largest = std::abs(element);
  }
  const bool counts =
      std::ranges::all_of(elements, [](float x) { return x == std::floor(x); }) &&
      std::ranges::any_of(elements, [&](float x) { return x != 0 && x != round_to(dtype, x); });
  return {counts ? Kind::counts : Kind::constant, largest == 0 ? 1 : scale_of(largest, dtype)};
}

/// Of elements that come from one or the other.
Contents either(const Contents& a, const Contents& b) {
  const bool counts = a.kind == Kind::counts || b.kind == Kind::counts;
  return {counts ? Kind::counts : std::max(a.kind, b.kind), std::max(a.scale, b.scale), a.grows || b.grows};
}

/// Pixels and quantized weights are such integers, and every float type holds them.
bool is_made_of_bytes(const Expr& integer) {
  if (size_of(integer->dtype) == 1) return true;
  return integer->op != Op::load && std::ranges::any_of(integer->operands, is_made_of_bytes);
}

class Inference {
 public:
  Inference(const Dataflow& flow, DType dtype)
      : flow_(flow), dtype_(dtype), contents_(flow.values.size()), is_gap_(flow.values.size()) {
    for (TensorId tensor = 0; tensor < contents_.size(); ++tensor) {
      const Value* value = flow.values[tensor];
      if (value == nullptr || !value->constant || value->dtype != DType::f32) continue;
      contents_[tensor] = of_array(*value->constant);
      for (const Array& shard : value->shards) contents_[tensor] = either(contents_[tensor], of_array(shard));
    }
    std::vector<bool> is_written(contents_.size());
    for (const Dataflow::Stage& stage : flow.stages) {
      for (size_t i = 0; i < stage.writes.size(); ++i) {
        const TensorId tensor = stage.writes[i];
        const Contents written = stage.block != nullptr ? of_assignment(stage, i) : passed_through(stage);
        contents_[tensor] = is_written[tensor] ? either(contents_[tensor], written) : written;
        is_written[tensor] = true;
      }
    }
  }

  std::vector<Contents> take() { return std::move(contents_); }

 private:
  Contents of_array(const Array& array) {
    const auto [entry, is_new] = arrays_.try_emplace({array.data(), array.size()});
    if (is_new) entry->second = of_constant(array, dtype_);
    return entry->second;
  }

  Contents passed_through(const Dataflow::Stage& stage) const {
    Contents all = stage.reads.empty() ? Contents() : contents_[stage.reads[0]];
    for (const TensorId tensor : stage.reads) all = either(all, contents_[tensor]);
    return all;
  }

  Contents of_assignment(const Dataflow::Stage& stage, size_t index) {
    const Expr& formula = stage.block->assignments[index].value;
    is_gap_[stage.writes[index]] = is_gap(stage, formula);
    std::unordered_map<Expr, Contents> known;
    visit(formula, [&](const Expr& part) { known[part] = of_expr(stage, part, known); });
    Contents contents = known.at(formula);
    if (is_in_range(contents.scale, dtype_)) contents.scale = 1;
    return contents;
  }

  /// Whether it is one element less another, as a softmax keeps its exponentials below 1.
  bool is_gap(const Dataflow::Stage& stage, const Expr& expr) const {
    if (expr->op == Op::load) return is_gap_[flow_.tensor_of(stage, expr)];
    if (expr->op == Op::select) return is_gap(stage, expr->operands[1]) || is_gap(stage, expr->operands[2]);
    if (expr->op == Op::mul && expr->operands[1]->op == Op::constant)
      return expr->operands[1]->value.real > 0 && is_gap(stage, expr->operands[0]);
    return expr->op == Op::sub && expr->operands[1]->reads_data;
  }

  /// What data picks from a table is data.
  Contents of_load(const Dataflow::Stage& stage, const Expr& load) const {
    Contents contents = contents_[flow_.tensor_of(stage, load)];
    if (contents.kind == Kind::constant && loads_in(load).size() > 1) contents.kind = Kind::data;
    return contents;
  }

  Contents of_expr(const Dataflow::Stage& stage, const Expr& expr,
                   const std::unordered_map<Expr, Contents>& known) const {
    if (!is_float(expr->dtype)) return {};
    if (expr->op == Op::constant) return {Kind::constant, scale_of(expr->value.real, dtype_)};
    if (expr->op == Op::load) return of_load(stage, expr);
    if (expr->operands.empty()) return {};
    const Contents a = known.at(expr->operands.front());
    const Contents b = known.at(expr->operands.back());
    const Kind kind = std::max(a.kind, b.kind);
    const Contents bounded{kind == Kind::data ? Kind::data : Kind::constant};
    switch (expr->op) {
      case Op::cast: {
        const Expr& from = expr->operands[0];
        return is_float(from->dtype) || is_made_of_bytes(from) ? a : Contents{Kind::counts};
      }
      case Op::select:
      case Op::if_then_else: return either(known.at(expr->operands[1]), b);
      case Op::min:
      case Op::max:
        // A limit is seldom reached, and is often the largest float.
        if (a.kind == Kind::constant || b.kind == Kind::constant) return a.kind == Kind::constant ? b : a;
        return either(a, b);
      case Op::add:
      case Op::sub: return {kind, std::max(a.scale, b.scale), a.grows || b.grows};
      case Op::mul: return {kind, a.scale * b.scale, a.grows || b.grows};
      case Op::div: return {kind, a.scale / b.scale, a.grows && !b.grows};
      case Op::sqrt: return {kind, std::sqrt(a.scale), a.grows};
      case Op::neg:
      case Op::abs:
      case Op::floor:
      case Op::ceil:
      case Op::round: return a;
      case Op::exp: return {bounded.kind, 1, !is_gap(stage, expr->operands[0])};
      case Op::pow: return {bounded.kind, 1, a.kind != Kind::constant || !is_gap(stage, expr->operands[1])};
      case Op::sinh:
      case Op::cosh: return {bounded.kind, 1, true};
      default: return bounded;
    }
  }

  const Dataflow& flow_;
  DType dtype_;
  std::vector<Contents> contents_;
  std::vector<bool> is_gap_;
  std::map<std::pair<const void*, int64_t>, Contents> arrays_;
};

}  // namespace

std::vector<Contents> infer_contents(const Dataflow& flow, DType dtype) {
  return Inference(flow, dtype).take();
}

bool survives_rounding(const Contents& contents, DType dtype) {
  return contents.kind != Kind::counts && (contents.scale == 0 || is_in_range(contents.scale, dtype)) &&
         !(contents.grows && dtype == DType::f16);
}

}  // namespace heddle::relay::precision
