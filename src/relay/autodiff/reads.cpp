#include "relay/autodiff/reads.h"

#include <numeric>

#include "relay/autodiff/inversion.h"
#include "support/containers.h"
#include "tir/analyzer.h"
#include "topi/elementwise.h"
#include "topi/movement.h"

namespace heddle::relay {

using namespace tir;

namespace {

/// A load that may stray outside its tensor, as one of a copy with enough zeros around it.
std::optional<Expr> load_with_margins(const Expr& load, const std::vector<Axis>& axes,
                                      const Analyzer& known) {
  std::vector<topi::Padding> margins;
  Indices indices;
  for (const Expr& index : load->operands) {
    const Expr& extent = load->buffer.shape()[indices.size()];
    topi::Padding& margin = margins.emplace_back();
    if (!known.can_prove(Expr(0) <= index && index < extent)) {
      if (!is_index(index)) return std::nullopt;
      Substitution lowest;
      Substitution highest;
      for (const Axis& axis : axes) {
        const std::optional<int64_t> stride = stride_of(index, axis.var);
        if (!stride) return std::nullopt;
        (*stride < 0 ? highest : lowest)[axis.var] = 0;
        (*stride < 0 ? lowest : highest)[axis.var] = axis.extent - 1;
      }
      margin = {simplify(max(-substitute(index, lowest), 0)),
                simplify(max(substitute(index, highest) + 1 - extent, 0))};
    }
    indices.push_back(known.simplify(index + margin.begin));
  }
  return topi::pad(load->buffer, margins, int_constant(load->dtype, 0))(indices);
}

/// A product whose guards only keep its loads in bounds needs none if they read padding. The schedule rules
/// then take it for a convolution like any other.
std::optional<Expr> padded_product(const Expr& term, const std::vector<Expr>& guards,
                                   const Inversion& inversion) {
  if (!is_product_of_loads(term)) return std::nullopt;
  const std::vector<Axis> axes = concatenate(inversion.digits, inversion.repeats);
  const Analyzer known(axes);
  std::vector<Expr> needless = known.simplify(inversion.is_inside);
  Substitution padded;
  for (const Expr& load : loads_in(term)) {
    const std::optional<Expr> replacement = load_with_margins(load, axes, known);
    if (!replacement) return std::nullopt;
    padded[load] = *replacement;
    for (size_t i = 0; i < load->operands.size(); ++i)
      needless = concatenate(needless, known.simplify({Expr(0) <= load->operands[i],
                                                       load->operands[i] < load->buffer.shape()[i]}));
  }
  const auto is_needless = [&](const Expr& guard) { return contains(needless, guard); };
  if (!std::ranges::all_of(conjuncts(all_of(guards)), is_needless)) return std::nullopt;
  return substitute(term, padded);
}

/// The rules run vectors along an axis of the second factor, so for a matrix that should have the columns.
Expr with_columns_second(const Expr& term, const std::vector<Axis>& spatial) {
  const bool is_swapped =
      term->op == Op::mul && spatial.size() == 2 && !uses(term->operands[1], spatial[1].var);
  return is_swapped ? term->operands[1] * term->operands[0] : term;
}

Body in_parallel(const std::vector<Axis>& axes, Body body) {
  for (size_t i = axes.size(); i-- > 0;)
    body = {For{
        .var = axes[i].var, .extent = axes[i].extent, .kind = LoopKind::parallel, .body = std::move(body)}};
  return body;
}

/// The adjoint of an element that the inversion reaches.
Expr gathered(const std::string& name, const Inversion& inversion, const Adjoint& read) {
  const Analyzer known(concatenate(inversion.digits, inversion.repeats));
  const std::vector<Expr> guards = known.simplify(concatenate(
      {all_of(inversion.bounds)}, substitute(read.guards, inversion.old_axes), inversion.matches));
  const Expr value = known.simplify(substitute(read.value, inversion.old_axes));
  if (inversion.repeats.empty())
    return substitute(guarded(guards, value),
                      pair_up(vars_of(inversion.digits), inversion.digits_of_element));
  const Expr term = padded_product(value, guards, inversion).value_or(guarded(guards, value));
  return sum_stage(name, inversion.digits, inversion.repeats,
                   with_columns_second(term, inversion.digits))(inversion.digits_of_element);
}

std::optional<Tensor> gather_adjoint(const std::string& name, const std::vector<Axis>& axes,
                                     const Adjoint& read) {
  const std::optional<Inversion> whole = invert_read(axes, read.leaf);
  if (!whole) return std::nullopt;
  Expr adjoint = int_constant(read.value->dtype, 0);
  for (const Inversion& part : is_product_of_loads(read.value) ? split_phases(*whole) : std::vector{*whole})
    adjoint = if_then_else(part.is_reached, gathered(name, part, read), adjoint);

  const Analyzer known(whole->element);
  adjoint = known.simplify(adjoint);
  const bool is_in_place = adjoint->op == Op::load && adjoint->buffer.shape() == read.leaf->buffer.shape() &&
                           adjoint->operands == known.simplify(vars_of(whole->element));
  return is_in_place ? adjoint->buffer : sum_stage(name, whole->element, {}, adjoint);
}

Tensor scatter_adjoint(Stages& stages, const std::vector<Axis>& axes, const std::vector<Adjoint>& reads) {
  const Buffer sums("sums", reads[0].value->dtype, reads[0].leaf->buffer.shape());
  Func func{.name = "scatter_add", .outputs = {sums}};
  const std::vector<Axis> element = make_axes("i", sums.shape());
  func.body = in_parallel(element, {Store{{{sums(vars_of(element)), int_constant(sums.dtype(), 0)}}}});

  Body adds;
  Tensors sources;
  for (const Adjoint& read : reads) {
    Stmt add = Atomic{.target = sums(read.leaf->operands), .value = read.value};
    for (size_t i = read.guards.size(); i-- > 0;)
      add = If{.condition = read.guards[i], .then_body = {std::move(add)}};
    adds.push_back(std::move(add));
    for (const Expr& expr : concatenate(read.leaf->operands, read.guards, {read.value})) {
      for (const Expr& load : loads_in(expr)) push_unique(sources, load->buffer);
    }
  }
  BufferMap inputs;
  for (const Tensor& source : sources)
    inputs[source] =
        func.inputs.emplace_back("in" + std::to_string(func.inputs.size()), source.dtype(), source.shape());
  const std::vector<Axis> loops = make_axes("k", extents_of(axes));
  substitute(adds, pair_up(vars_of(axes), vars_of(loops)));
  map_exprs(adds, [&](const Expr& expr) { return replace_buffers(expr, inputs); });
  func.body = concatenate(std::move(func.body), in_parallel(loops, std::move(adds)));
  func.dims = find_dims(func);
  return stages.append_procedure(std::move(func), sources)[0];
}

}  // namespace

Tensor adjoint_of_reads(Stages& stages, const std::string& name, const std::vector<Axis>& axes,
                        const std::vector<Adjoint>& reads) {
  Tensors parts;
  std::vector<Adjoint> scattered;
  for (const Adjoint& read : reads) {
    if (const std::optional<Tensor> part = gather_adjoint(name, axes, read)) {
      parts.push_back(*part);
    } else {
      scattered.push_back(read);
    }
  }
  if (!scattered.empty()) parts.push_back(scatter_adjoint(stages, axes, scattered));
  return topi::cast(reads[0].leaf->dtype,
                    std::accumulate(parts.begin() + 1, parts.end(), parts[0], accumulate));
}

}  // namespace heddle::relay
