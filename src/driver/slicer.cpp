#include "driver/slicer.h"

#include <numeric>
#include <utility>

#include "support/containers.h"
#include "tir/analyzer.h"
#include "tir/rewrite.h"

namespace heddle::driver {

using namespace tir;

namespace {

/// If a slice of the axis `cut` reads only the same share of the load's `axis`: the index within that share,
/// where `within` is the index within the slice.
std::optional<Expr> index_in_share(const Expr& load, size_t axis, const Definition& reader, const Axis& cut,
                                   const Expr& within) {
  const Expr& index = load->operands[axis];
  const int64_t extent = cut.extent.int_value();
  const int64_t length = load->buffer.shape()[axis].as_int().value_or(0);
  if (index == cut.var && length == extent) return within;
  if (length < 2 || !uses(index, cut.var)) return std::nullopt;
  const Analyzer known(concatenate(reader.spatial, reader.reduced));
  if (const int64_t each = length / extent; length % extent == 0) {
    const Expr rest = known.simplify(index - cut.var * each);
    if (known.can_prove(rest >= 0 && rest < each)) return within * each + rest;
  }
  // A shorter axis makes windows coarser, which is worth it only where a sum would be repeated for each.
  const bool is_sum = load->buffer->definition && load->buffer->definition->combiner;
  if (is_sum && extent % length == 0 && known.can_prove(eq(index, floor_div(cut.var, extent / length))))
    return floor_div(within, extent / length);
  return std::nullopt;
}

}  // namespace

Expr Slicer::start_along(int64_t extent) const {
  if (extent == span_.extent) return span_.start;
  const int64_t common = std::gcd(extent, span_.extent);
  return simplify(floor_div(span_.start, span_.extent / common) * (extent / common));
}

Tensor Slicer::slice(const Tensor& tensor, int axis) {
  if (slices_[tensor].contains(axis)) return slices_[tensor][axis];
  Shape shape = tensor.shape();
  const int64_t extent = shape[axis].int_value();
  shape[axis] = span_.width * extent / span_.extent;
  granule_ = std::lcm(granule_, span_.extent / std::gcd(extent, span_.extent));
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
      if (part->op != Op::load || !(part->buffer->definition || contains(constants_, part->buffer)))
        return part;
      for (size_t along = 0; along < part->operands.size(); ++along) {
        const std::optional<Expr> index = index_in_share(part, along, definition, cut, i[axis]);
        if (!index) continue;
        Indices indices = part->operands;
        indices[along] = *index;
        return slice(part->buffer, static_cast<int>(along))(indices);
      }
      return part;
    };
    Substitution in_whole = pair_up(vars_of(definition.spatial), i);
    in_whole[cut.var] = start_along(cut.extent.int_value()) + i[axis];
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
