#include "driver/slicer.h"

#include <numeric>
#include <utility>

#include "support/containers.h"
#include "tir/rewrite.h"

namespace heddle::driver {

using namespace tir;

Tensor Slicer::slice(const Tensor& tensor, int axis) {
  if (slices_[tensor].contains(axis)) return slices_[tensor][axis];
  Shape shape = tensor.shape();
  shape[axis] = width_;
  const Tensor sliced =
      tensor->definition
          ? slice_definition(tensor, axis, shape)
          : parts_.emplace_back(Part{tensor, axis, {tensor.name(), tensor.dtype(), shape}}).slice;
  return slices_[tensor][axis] = sliced;
}

Tensor Slicer::slice_definition(const Tensor& tensor, int axis, const Shape& shape) {
  const Definition& definition = *tensor->definition;
  const Axis& cut = definition.spatial[axis];
  const auto values_at = [&](const Indices& i) {
    const auto read_slice = [&](const Expr& part) {
      const auto along = part->op == Op::load ? index_of(part->operands, cut.var) : std::nullopt;
      if (!along || part->buffer.shape()[*along] != cut.extent ||
          !(part->buffer->definition || contains(constants_, part->buffer)))
        return part;
      Indices indices = part->operands;
      indices[*along] = i[axis];
      return slice(part->buffer, static_cast<int>(*along))(indices);
    };
    Substitution in_whole = pair_up(vars_of(definition.spatial), i);
    in_whole[cut.var] = start_ + i[axis];
    return map_to_vector(definition.values,
                         [&](const Expr& value) { return substitute(rewrite(value, read_slice), in_whole); });
  };
  if (!definition.combiner)
    return compute(tensor.name(), shape, [&](const Indices& i) { return values_at(i)[tensor->result]; });
  return reduce_tuple(tensor.name(), shape, definition.reduced, *definition.combiner,
                      values_at)[tensor->result];
}

Array slice_of(const Array& array, int axis, int64_t start, int64_t width) {
  std::vector<int64_t> shape = array.shape();
  const int64_t extent = std::exchange(shape[axis], width);
  const int64_t rows = std::accumulate(shape.begin(), shape.begin() + axis, int64_t{1}, std::multiplies());
  const int64_t step = std::accumulate(shape.begin() + axis + 1, shape.end(),
                                       static_cast<int64_t>(size_of(array.dtype())), std::multiplies());
  char* first = static_cast<char*>(array.data()) + start * step;
  if (rows == 1) return {array.dtype(), shape, first, std::make_shared<Array>(array)};
  const Array slice(array.dtype(), shape);
  for (int64_t row = 0; row < rows; ++row)
    std::copy_n(first + row * extent * step, width * step,
                static_cast<char*>(slice.data()) + row * width * step);
  return slice;
}

}  // namespace heddle::driver
