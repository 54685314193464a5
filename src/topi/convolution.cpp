#include "topi/convolution.h"

#include "support/containers.h"
#include "support/error.h"
#include "tir/analyzer.h"
#include "topi/elementwise.h"
#include "topi/movement.h"

namespace heddle::topi {
namespace {

void require_groups(const Tensor& weights, int64_t groups) {
  if (groups < 1 || !may_agree(floor_mod(weights.shape()[0], groups), 0))
    fail("cannot divide the weights into {} groups: {}", groups, describe(weights));
}

void require_filters(const Tensor& x, const Tensor& weights, const Window& window, int64_t groups) {
  require_window_for(x, window);
  require_rank(weights, x.rank());
  require_groups(weights, groups);
  if (!may_agree(x.shape()[1], weights.shape()[1] * groups))
    fail("channels differ, with {} group(s): {}", groups, describe({x, weights}));
  require_shape(weights,
                concatenate(subrange(weights.shape(), 0, 2), map_to_vector(window, &WindowAxis::size)));
}

/// The sums of products, as `sums`, over `x` padded with `fill`.
Tensor correlate(const Tensor& x, const Tensor& weights, const Window& window, int64_t groups, DType sums,
                 const Expr& fill) {
  const SlidingWindow sliding(x, window, fill);
  const auto widen = [&](const Expr& element) { return cast(sums, element); };
  const Expr& batch = x.shape()[0];
  const Expr& filters = weights.shape()[0];
  const Shape shape = concatenate({batch, filters}, sliding.positions());
  const Axis c = make_axis("c", weights.shape()[1]);
  const std::vector<Axis> axes = concatenate({c}, sliding.taps());
  const tir::Combiner sum = tir::sum_of(sums);
  const auto weight = [&](const Expr& filter, const Expr& channel) {
    return widen(weights(concatenate({filter, channel}, vars_of(sliding.taps()))));
  };

  if (groups == 1) {
    return reduce("conv", shape, axes, sum, [&](const Indices& i) {
      return widen(sliding.load(i[0], c.var, subrange(i, 2))) * weight(i[1], c.var);
    });
  }
  if (is_one(c.extent) && filters.as_int() == groups) {
    return reduce("depthwise_conv", shape, sliding.taps(), sum, [&](const Indices& i) {
      return widen(sliding.load(i[0], i[1], subrange(i, 2))) * weight(i[1], 0);
    });
  }
  const Expr filters_per_group = simplify(floor_div(filters, groups));
  const Shape grouped_shape = concatenate({batch, groups, filters_per_group}, sliding.positions());
  const Tensor grouped = reduce("grouped_conv", grouped_shape, axes, sum, [&](const Indices& i) {
    return widen(sliding.load(i[0], i[1] * c.extent + c.var, subrange(i, 3))) *
           weight(i[1] * filters_per_group + i[2], c.var);
  });
  return reshape(grouped, shape);
}

Tensor correlate(const Tensor& x, const Tensor& weights, const Window& window, int64_t groups) {
  return correlate(x, weights, window, groups, working_dtype(x.dtype()), tir::int_constant(x.dtype(), 0));
}

Tensor finish(const Tensor& sums, const Tensor& x, const OptionalTensor& bias) {
  require_same_dtype({x, bias.value_or(x)});
  return cast(x.dtype(), bias ? add_channel_bias(sums, *bias) : sums);
}

Shape strides_of(const Window& window) {
  return map_to_vector(window, [](const WindowAxis& axis) { return Expr(axis.stride); });
}

/// How many input elements reach one element of a transposed convolution's result, at most.
Expr taps_per_phase(const WindowAxis& axis) { return simplify(ceil_div(axis.span(), axis.stride)); }

}  // namespace

Tensor conv(const Tensor& x, const Tensor& weights, const OptionalTensor& bias, const Window& window,
            int64_t groups) {
  require_same_dtype({x, weights});
  require_filters(x, weights, window, groups);
  return finish(correlate(x, weights, window, groups), x, bias);
}

Tensor integer_conv(const Tensor& x, const Tensor& weights, const Expr& fill, const Window& window,
                    int64_t groups) {
  require_integer(x);
  require_integer(weights);
  require_filters(x, weights, window, groups);
  return correlate(x, weights, window, groups, DType::i32, fill);
}

Tensor conv_transpose_weights(const Tensor& weights, const Window& window, int64_t groups) {
  require_window_for(weights, window);
  require_groups(weights, groups);
  const Expr channels_per_group = floor_div(weights.shape()[0], groups);
  const Shape filter_digits = concatenate({groups, weights.shape()[1]}, strides_of(window));
  const Shape shape =
      concatenate({element_count(filter_digits), channels_per_group}, map_to_vector(window, taps_per_phase));
  return compute("phase_weights", simplified(shape), [&](const Indices& i) {
    const Indices filter = unflatten_index(i[0], filter_digits);
    Indices source = {filter[0] * channels_per_group + i[1], filter[1]};
    Expr exists = tir::boolean(true);
    for (size_t k = 0; k < window.size(); ++k) {
      const WindowAxis& axis = window[k];
      const Expr offset = filter[2 + k] + (taps_per_phase(axis) - 1 - i[2 + k]) * axis.stride;
      exists = exists && offset < axis.span() && eq(floor_mod(offset, axis.dilation), 0);
      source.push_back(floor_div(offset, axis.dilation));
    }
    return if_then_else(exists, weights(source), 0);
  });
}

Tensor conv_transpose(const Tensor& x, const Tensor& phase_weights, const OptionalTensor& bias,
                      const Window& window, int64_t groups) {
  require_same_dtype({x, phase_weights});
  require_window_for(x, window);
  if (!may_agree(x.shape()[1], phase_weights.shape()[1] * groups))
    fail("the weights are for another number of channels: {}", describe(x));
  const Shape strides = strides_of(window);
  const Window full = map_to_vector(window, [](const WindowAxis& axis) {
    const Expr taps = taps_per_phase(axis);
    return WindowAxis{.size = taps, .pad_begin = simplify(taps - 1), .pad_end = simplify(taps - 1)};
  });
  const Tensor phases = correlate(x, phase_weights, full, groups);

  Shape shape = {x.shape()[0], floor_div(phases.shape()[1], element_count(strides))};
  std::vector<Padding> margins(2);
  for (size_t k = 0; k < window.size(); ++k) {
    const WindowAxis& axis = window[k];
    shape.push_back(phases.shape()[2 + k] * axis.stride);
    const Expr reached = (x.shape()[2 + k] - 1) * axis.stride + axis.span();
    margins.push_back({simplify(-axis.pad_begin), simplify(reached - axis.pad_end - shape.back())});
  }
  const Tensor interleaved = compute("interleave", simplified(shape), [&](const Indices& i) {
    Indices source = {i[0], i[1]};
    for (size_t k = 0; k < strides.size(); ++k) {
      source[1] = source[1] * strides[k] + floor_mod(i[2 + k], strides[k]);
      source.push_back(floor_div(i[2 + k], strides[k]));
    }
    return phases(source);
  });
  return finish(pad(interleaved, margins, tir::int_constant(phases.dtype(), 0)), x, bias);
}

Tensor fold_patches(const Tensor& patches, const Shape& spatial, const Window& window) {
  require_rank(patches, 3);
  const Shape kernel = map_to_vector(window, &WindowAxis::size);
  const Expr channels = simplify(floor_div(patches.shape()[1], element_count(kernel)));
  const Tensor image("the image", patches.dtype(), concatenate({patches.shape()[0], channels}, spatial));
  const SlidingWindow sliding(image, window, tir::int_constant(image.dtype(), 0));
  require_shape(patches,
                {image.shape()[0], channels * element_count(kernel), element_count(sliding.positions())});

  const auto term = [&](const Indices& i) {
    const Indices tap = vars_of(sliding.taps());
    Indices position;
    Expr covers = tir::boolean(true);
    for (size_t k = 0; k < window.size(); ++k) {
      const Expr start = i[2 + k] + window[k].pad_begin - tap[k] * window[k].dilation;
      position.push_back(floor_div(start, window[k].stride));
      covers = covers && 0 <= start && position[k] < sliding.positions()[k] &&
               eq(floor_mod(start, window[k].stride), 0);
    }
    const Expr row = i[1] * element_count(kernel) + flatten_indices(tap, kernel);
    return if_then_else(covers, widen(patches(i[0], row, flatten_indices(position, sliding.positions()))), 0);
  };
  return cast(image.dtype(),
              reduce("fold", image.shape(), sliding.taps(), tir::sum_of(working_dtype(image.dtype())), term));
}

}  // namespace heddle::topi
