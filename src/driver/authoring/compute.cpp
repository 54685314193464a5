#include "heddle/compute.h"

#include <algorithm>
#include <atomic>
#include <map>
#include <set>

#include "driver/authoring/handles.h"
#include "support/containers.h"
#include "support/dtype.h"
#include "support/error.h"
#include "tir/analyzer.h"
#include "tir/checked_loads.h"
#include "tir/compute.h"
#include "tir/printer.h"
#include "tir/rewrite.h"
#include "tir/verifier.h"
#include "topi/functions.h"

namespace heddle::kernel {
namespace {

using FreeAxis = Expr::Data::FreeAxis;
using FreeAxes = std::vector<FreeAxis>;

std::vector<tir::Expr> unwrap(const std::vector<Expr>& exprs) {
  return map_to_vector(exprs, [](const Expr& expr) { return expr.data().expr; });
}

std::vector<tir::Axis> plain_axes(const FreeAxes& axes) { return map_to_vector(axes, &FreeAxis::axis); }

FreeAxes axes_in(const std::vector<Expr>& exprs) {
  std::map<int64_t, FreeAxis> by_birth;
  for (const Expr& expr : exprs) {
    for (const FreeAxis& axis : expr.data().axes) by_birth.emplace(axis.birth, axis);
  }
  return map_to_vector(by_birth, [](const auto& entry) { return entry.second; });
}

FreeAxes axes_left(const std::vector<Expr>& exprs, const std::vector<tir::Axis>& bound) {
  FreeAxes axes = axes_in(exprs);
  std::erase_if(axes, [&](const FreeAxis& free) { return contains(vars_of(bound), free.axis.var); });
  return axes;
}

std::vector<tir::Axis> as_axes(const std::string& stage, const std::vector<Expr>& exprs) {
  std::vector<tir::Axis> axes;
  for (const Expr& expr : exprs) {
    const auto& [var, free] = expr.data();
    if (free.size() != 1 || free[0].axis.var != var)
      fail("{} cannot run over {}, which is not an axis", stage, to_text(var));
    if (contains(vars_of(axes), var)) fail("{} runs over axis {} twice", stage, var->name);
    axes.push_back(free[0].axis);
  }
  return axes;
}

/// Names appear in the IR's text and in schedule steps, as they are.
std::string checked_name(std::string name) {
  if (NameSupply().fresh(name) != name)
    fail("\"{}\" cannot be a name: use ASCII letters, digits and underscores, and no digit first", name);
  return name;
}

tir::Expr checked_extent(const std::string& owner, const Expr& extent) {
  const auto& [expr, axes] = extent.data();
  if (!tir::is_index(expr) || !axes.empty())
    fail("an extent of {} is {}, but must be made of integers and dimensions", owner, to_text(expr));
  const tir::Expr simplified = tir::simplify(expr);
  if (tir::Analyzer().bounds(simplified).max < 0)
    fail("an extent of {} is negative: {}", owner, to_text(simplified));
  return simplified;
}

/// The reduction whose results the values are, if it is stored by just these axes.
const tir::Definition* whole_reduction(const std::vector<tir::Expr>& values,
                                       const std::vector<tir::Axis>& axes) {
  const tir::Definition* stage =
      values[0]->op == tir::Op::load ? values[0]->buffer->definition.get() : nullptr;
  if (stage == nullptr || stage->values.size() != values.size()) return nullptr;
  const std::vector<tir::Var> spatial = vars_of(stage->spatial);
  for (size_t i = 0; i < values.size(); ++i) {
    const tir::Expr& value = values[i];
    if (value->op != tir::Op::load || value->buffer->definition.get() != stage ||
        value->buffer->result != static_cast<int>(i) || value->operands != spatial)
      return nullptr;
  }
  return std::ranges::is_permutation(spatial, vars_of(axes)) ? stage : nullptr;
}

std::string numbered(const std::string& name, size_t position) {
  return position == 0 ? name : fmt::format("{}_{}", name, position);
}

void require_distinct_names(const tir::Func& func, const std::vector<Tensor>& parameters) {
  const std::vector<tir::Buffer> buffers = concatenate(func.inputs, func.outputs);
  for (size_t i = 0; i < buffers.size(); ++i) {
    if (buffers[i].name() != parameters[i].name())
      fail("{} has two tensors named {}; an input or output needs a name of its own", func.name,
           parameters[i].name());
  }
  std::set<std::string> dims;
  for (const tir::Var& dim : func.dims) {
    if (!dims.insert(dim->name).second)
      fail("{} has two dimensions named {}; make one, and use it in each shape", func.name, dim->name);
  }
}

}  // namespace

Expr::Expr(Data data) : data_(std::make_shared<const Data>(std::move(data))) {}
DType Expr::dtype() const { return data_->expr->dtype; }
std::string Expr::to_text() const { return tir::to_text(data_->expr); }
std::optional<int64_t> Expr::known_value() const { return tir::simplify(data_->expr).as_int(); }

Tensor::Tensor(Data data) : data_(std::make_shared<const Data>(std::move(data))) {}
std::string Tensor::name() const { return numbered(data_->buffer.name(), data_->buffer->result); }
DType Tensor::dtype() const { return data_->buffer.dtype(); }

std::vector<Expr> Tensor::shape() const {
  return map_to_vector(data_->buffer.shape(), [](const tir::Expr& extent) { return Expr({extent}); });
}

Expr Tensor::operator()(const std::vector<Expr>& indices) const {
  return Expr({data_->buffer(unwrap(indices)), axes_in(indices)});
}

Expr constant(DType dtype, std::variant<int64_t, double> value) {
  return Expr({tir::cast(dtype, std::visit([](auto number) { return tir::Expr(number); }, value))});
}

Expr dimension(const std::string& name, const DimRange& range) {
  const tir::Var dim = tir::make_dim(checked_name(name), {range.min, range.max}, range.typical);
  require_usable_range(dim);
  return Expr({dim});
}

Expr axis(const std::string& name, const Expr& extent) {
  static std::atomic<int64_t> births = 0;
  const tir::Axis made = tir::make_axis(checked_name(name), checked_extent("axis " + name, extent));
  return Expr({made.var, {{made, ++births}}});
}

Expr variable(const std::string& name, DType dtype) {
  return Expr({tir::make_var(checked_name(name), dtype)});
}

Expr apply(const std::string& operation, const std::vector<Expr>& operands) {
  const std::vector<tir::Expr> values = unwrap(operands);
  const std::optional<tir::Op> op = tir::op_named(operation);
  if (!op) fail("there is no operation named {}", operation);
  // These take more types than the IR's own operations.
  const bool is_pair = values.size() == 2 && values[0]->dtype == values[1]->dtype;
  if (is_pair && op == tir::Op::pow && is_int(values[0]->dtype) && values[1].as_int() >= 0)
    return Expr({topi::multiplied_out(values[0], values[1].int_value()), axes_in(operands)});
  if (is_pair && op == tir::Op::floor_div)
    return Expr({topi::floored_quotient(values[0], values[1]), axes_in(operands)});
  if (is_pair && op == tir::Op::pow) return Expr({topi::power(values[0], values[1]), axes_in(operands)});
  if (is_pair && op == tir::Op::floor_mod)
    return Expr({topi::floored_remainder(values[0], values[1]), axes_in(operands)});
  return Expr({tir::apply(*op, values), axes_in(operands)});
}

Expr cast(DType dtype, const Expr& value) {
  return Expr({tir::cast(dtype, value.data().expr), value.data().axes});
}

Expr bitcast(DType dtype, const Expr& value) {
  return Expr({tir::bitcast(dtype, value.data().expr), value.data().axes});
}

std::vector<Expr> reduce(const std::string& name, const std::vector<Expr>& terms,
                         const std::vector<Expr>& axes, const Combiner& combiner) {
  const auto types_of = [](const std::vector<Expr>& tuple) {
    return join(tuple, [](const Expr& part) { return name_of(part.dtype()); });
  };
  if (terms.empty()) fail("{} has nothing to reduce", checked_name(name));
  for (const auto* tuple : {&combiner.left, &combiner.right, &combiner.merged, &combiner.identity}) {
    if (types_of(*tuple) != types_of(terms))
      fail("{} reduces ({}), but its combiner has ({})", name, types_of(terms), types_of(*tuple));
  }
  for (const Expr& part : concatenate(combiner.merged, combiner.identity)) {
    if (!part.data().axes.empty() || !loads_in(part.data().expr).empty())
      fail("the combiner of {} may use only its own operands, but has {}", name, part.to_text());
  }
  if (axes.empty()) return terms;

  const std::vector<tir::Axis> reduced = as_axes(name, axes);
  const FreeAxes left = axes_left(terms, reduced);
  const tir::Definition stage{plain_axes(left), reduced, unwrap(terms),
                              tir::Combiner{unwrap(combiner.left), unwrap(combiner.right),
                                            unwrap(combiner.merged), unwrap(combiner.identity)}};
  return map_to_vector(results_of(checked_name(name), stage), [&](const tir::Tensor& result) {
    return Expr({result(vars_of(stage.spatial)), left});
  });
}

Tensor placeholder(const std::string& name, DType dtype, const std::vector<Expr>& shape) {
  const auto extents = map_to_vector(shape, [&](const Expr& extent) { return checked_extent(name, extent); });
  return Tensor({tir::Buffer(checked_name(name), dtype, extents)});
}

std::vector<Tensor> compute(const std::string& name, const std::vector<Expr>& axes,
                            const std::vector<Expr>& values) {
  if (values.empty()) fail("{} has no value", name);
  const std::vector<tir::Axis> spatial = as_axes(checked_name(name), axes);
  if (const FreeAxes stray = axes_left(values, spatial); !stray.empty())
    fail("{0} uses axis {1}, which is not one of its own; reduce over {1}", name, stray[0].axis.var->name);

  std::vector<tir::Tensor> results;
  if (const tir::Definition* reduction = whole_reduction(unwrap(values), spatial)) {
    results = results_of(
        name, tir::Definition{spatial, reduction->reduced, reduction->values, reduction->combiner});
  } else {
    for (const tir::Expr& value : unwrap(values))
      results.push_back(results_of(numbered(name, results.size()), tir::Definition{spatial, {}, {value}})[0]);
  }
  return map_to_vector(results, [](const tir::Tensor& result) { return Tensor({result}); });
}

Kernel define(const std::string& name, const std::vector<Tensor>& inputs,
              const std::vector<Tensor>& outputs) {
  if (outputs.empty()) fail("{} has no outputs", name);
  for (const Tensor& input : inputs) {
    if (input.data().buffer->definition)
      fail("input {} of {} is computed; it must be a placeholder", input.name(), name);
  }
  const auto buffer_of = [](const Tensor& tensor) { return tensor.data().buffer; };
  tir::Func func =
      make_func(checked_name(name), map_to_vector(inputs, buffer_of), map_to_vector(outputs, buffer_of));
  require_distinct_names(func, concatenate(inputs, outputs));
  tir::verify(func);
  return Kernel(with_checked_loads(std::move(func)));
}

}  // namespace heddle::kernel
