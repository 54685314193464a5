#include "topi/gather.h"

#include "support/containers.h"
#include "support/error.h"
#include "topi/assumptions.h"

namespace heddle::topi {
namespace {

/// A failed check reads element 0 instead, so there must be one.
void require_elements(const Tensor& x, const Shape& result) {
  if (is_empty(x.shape()) && !is_empty(result)) fail("cannot gather from an empty axis: {}", describe(x));
}

}  // namespace

Expr data_index(const Expr& index, const Tensor& x, int axis) {
  const Expr& extent = x.shape()[axis];
  const Expr wide = cast(DType::i64, index);
  // One that is too negative stays as it is, so that the error shows what the user gave.
  return checked_index(select(wide < 0 && wide >= -extent, wide + extent, wide), extent);
}

Tensor gather(const Tensor& x, const Tensor& indices, int64_t axis) {
  require_integer(indices);
  const int along = resolve_axis(axis, x);
  const int after = along + indices.rank();
  const Shape shape = concatenate(concatenate(subrange(x.shape(), 0, along), indices.shape()),
                                  subrange(x.shape(), along + 1));
  require_elements(x, shape);
  return compute("gather", shape, [&](const Indices& i) {
    Indices source = subrange(i, 0, along);
    source.push_back(data_index(indices(subrange(i, along, after)), x, along));
    return x(concatenate(source, subrange(i, after)));
  });
}

Tensor gather_elements(const Tensor& x, const Tensor& indices, int64_t axis) {
  require_integer(indices);
  require_rank(indices, x.rank());
  const int along = resolve_axis(axis, x);
  for (int other = 0; other < x.rank(); ++other) {
    if (other != along && !may_hold(indices.shape()[other] <= x.shape()[other]))
      fail("the indices are longer than the data on axis {}: {}", other, describe({x, indices}));
  }
  require_elements(x, indices.shape());
  return compute("gather", indices.shape(),
                 [&](const Indices& i) { return x(replaced(i, along, data_index(indices(i), x, along))); });
}

Tensor gather_nd(const Tensor& x, const Tensor& indices, int64_t batch_rank) {
  require_integer(indices);
  require_rank_at_least(indices, 1);
  const int list_rank = indices.rank() - 1;
  const int64_t coordinates = indices.shape().back().int_value();
  if (batch_rank < 0 || batch_rank > list_rank || batch_rank + coordinates > x.rank() ||
      !may_agree(subrange(x.shape(), 0, batch_rank), subrange(indices.shape(), 0, batch_rank))) {
    fail("the indices do not fit the data, with {} batch axes: {}", batch_rank, describe({x, indices}));
  }
  const Shape shape =
      concatenate(subrange(indices.shape(), 0, list_rank), subrange(x.shape(), batch_rank + coordinates));
  require_elements(x, shape);
  return compute("gather", shape, [&](const Indices& i) {
    Indices source = subrange(i, 0, batch_rank);
    for (int64_t k = 0; k < coordinates; ++k) {
      const Expr index = indices(concatenate(subrange(i, 0, list_rank), {k}));
      source.push_back(data_index(index, x, static_cast<int>(batch_rank + k)));
    }
    return x(concatenate(source, subrange(i, list_rank)));
  });
}

Tensor reverse_sequences(const Tensor& x, const Tensor& lengths, int64_t batch_axis, int64_t time_axis) {
  const Ints axes = resolve_axes({batch_axis, time_axis}, x);
  const int64_t batch = axes[0];
  const int64_t time = axes[1];
  require_integer(lengths);
  require_shape(lengths, {x.shape()[batch]});
  return compute("reverse", x.shape(), [&](const Indices& i) {
    const Expr length = cast(DType::i64, lengths(i[batch]));
    const Expr source = select(i[time] < length, length - 1 - i[time], i[time]);
    return x(replaced(i, time, checked_index(source, x.shape()[time])));
  });
}

}  // namespace heddle::topi
