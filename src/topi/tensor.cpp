#include "topi/tensor.h"

#include <numeric>

#include "support/containers.h"
#include "support/dtype.h"
#include "support/error.h"
#include "tir/analyzer.h"
#include "tir/integer_form.h"
#include "tir/printer.h"
#include "topi/assumptions.h"

namespace heddle::topi {

std::string describe(const Tensor& x) {
  return fmt::format("{} is {}", x.name(), tir::type_text(x.dtype(), x.shape()));
}

std::string describe(const std::vector<Tensor>& tensors) {
  return join(tensors, [](const Tensor& x) { return describe(x); }, " and ");
}

std::string shape_text(const Shape& shape) {
  return "[" + join(shape, [](const Expr& extent) { return to_text(extent); }) + "]";
}

bool is_same_extent(const Expr& a, const Expr& b) { return a == b || tir::Analyzer().can_prove(eq(a, b)); }
bool may_agree(const Expr& a, const Expr& b) { return a == b || may_hold(eq(a, b)); }

bool may_agree(const Shape& a, const Shape& b) {
  return std::ranges::equal(a, b, [](const Expr& x, const Expr& y) { return may_agree(x, y); });
}

bool is_one(const Expr& extent) { return extent.as_int() == 1; }
bool is_empty(const Shape& shape) { return contains(shape, Expr(0)); }
Shape simplified(const Shape& shape) { return map_to_vector(shape, tir::integer_form); }

std::vector<Expr> subrange(const std::vector<Expr>& items, size_t begin, size_t end) {
  const std::span part = std::span(items).first(std::min(end, items.size())).subspan(begin);
  return {part.begin(), part.end()};
}

std::vector<Expr> replaced(std::vector<Expr> items, size_t position, Expr item) {
  items.at(position) = std::move(item);
  return items;
}

std::vector<Expr> inserted(std::vector<Expr> items, int64_t position, Expr item) {
  items.insert(items.begin() + position, std::move(item));
  return items;
}

std::vector<Expr> without(std::vector<Expr> items, int64_t position) {
  items.erase(items.begin() + position);
  return items;
}

int resolve_axis(int64_t axis, int rank) {
  if (axis < -rank || axis >= rank) fail("axis {} is out of range for rank {}", axis, rank);
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

int resolve_axis(int64_t axis, const Tensor& x) {
  if (axis < -x.rank() || axis >= x.rank()) fail("axis {} is out of range: {}", axis, describe(x));
  return resolve_axis(axis, x.rank());
}

Ints resolve_axes(const Ints& axes, int rank) {
  Ints resolved;
  for (const int64_t axis : axes) push_unique<int64_t>(resolved, resolve_axis(axis, rank));
  if (resolved.size() != axes.size()) fail("axes [{}] name an axis twice", join(axes));
  return resolved;
}

Ints resolve_axes(const Ints& axes, const Tensor& x) {
  for (const int64_t axis : axes) resolve_axis(axis, x);
  return resolve_axes(axes, x.rank());
}

Ints axis_range(int begin, int end) {
  Ints axes(std::max(end - begin, 0));
  std::iota(axes.begin(), axes.end(), begin);
  return axes;
}

void require_same_dtype(const std::vector<Tensor>& tensors) {
  for (const Tensor& x : tensors) {
    if (x.dtype() != tensors[0].dtype()) fail("element types differ: {}", describe({tensors[0], x}));
  }
}

void require_float(const Tensor& x) {
  if (!is_float(x.dtype())) fail("expected floats, but {}", describe(x));
}

void require_integer(const Tensor& x) {
  if (!is_int(x.dtype())) fail("expected integers, but {}", describe(x));
}

void require_boolean(const Tensor& x) {
  if (x.dtype() != DType::boolean) fail("expected booleans, but {}", describe(x));
}

void require_rank(const Tensor& x, int rank) {
  if (x.rank() != rank) fail("expected rank {}, but {}", rank, describe(x));
}

void require_rank_at_least(const Tensor& x, int rank) {
  if (x.rank() < rank) fail("expected rank {} or more, but {}", rank, describe(x));
}

void require_shape(const Tensor& x, const Shape& shape) {
  if (!may_agree(x.shape(), shape)) fail("expected shape {}, but {}", shape_text(shape), describe(x));
}

DType working_dtype(DType dtype) { return is_half(dtype) ? DType::f32 : dtype; }
Expr widen(const Expr& value) { return cast(working_dtype(value->dtype), value); }

Expr only_element(const Tensor& x) {
  if (!std::ranges::all_of(x.shape(), is_one)) fail("expected one element, but {}", describe(x));
  return x(Indices(x.rank(), Expr(0)));
}

}  // namespace heddle::topi
