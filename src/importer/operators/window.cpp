#include "importer/operators/window.h"

#include "importer/operators.h"
#include "relay/passes.h"
#include "support/containers.h"
#include "support/error.h"
#include "tir/analyzer.h"
#include "topi/convolution.h"
#include "topi/elementwise.h"
#include "topi/functions.h"
#include "topi/movement.h"
#include "topi/pooling.h"
#include "topi/reduction.h"
#include "topi/sampling.h"
#include "topi/scatter.h"

namespace heddle::importer {
namespace {

using topi::OddSide;
using topi::Rounding;
using topi::Window;

enum class AutoPad : uint8_t { none, valid, same_upper, same_lower };

AutoPad auto_pad(Call& call) {
  return call.choice<AutoPad>("auto_pad", {{"NOTSET", AutoPad::none},
                                           {"VALID", AutoPad::valid},
                                           {"SAME_UPPER", AutoPad::same_upper},
                                           {"SAME_LOWER", AutoPad::same_lower}});
}

bool pads_to_same(AutoPad mode) { return mode == AutoPad::same_upper || mode == AutoPad::same_lower; }
OddSide odd_side(AutoPad mode) { return mode == AutoPad::same_upper ? OddSide::end : OddSide::begin; }

Ints list_of(Call& call, const std::string& name, size_t length, int64_t absent) {
  Ints values = call.find<Ints>(name).value_or(Ints(length, absent));
  if (values.size() != length) fail("attribute {} has {} values instead of {}", name, values.size(), length);
  if (std::ranges::any_of(values, [](int64_t value) { return value < 0 || value > INT32_MAX; }))
    fail("attribute {} is out of range: [{}]", name, join(values));
  return values;
}

/// With the pads that the node lists, and not yet the automatic ones.
Window listed_window(Call& call, const Shape& kernel) {
  const size_t rank = kernel.size();
  const Ints strides = list_of(call, "strides", rank, 1);
  const Ints dilations = list_of(call, "dilations", rank, 1);
  const Ints pads = list_of(call, "pads", 2 * rank, 0);
  if (auto_pad(call) != AutoPad::none && pads != Ints(2 * rank, 0)) fail("both auto_pad and pads are given");
  Window window;
  for (size_t i = 0; i < rank; ++i)
    window.push_back({kernel[i], strides[i], dilations[i], pads[i], pads[rank + i]});
  return window;
}

Window padded_window(Call& call, const Tensor& x, const Shape& kernel) {
  const Window window = listed_window(call, kernel);
  const AutoPad mode = auto_pad(call);
  return pads_to_same(mode) ? topi::with_same_padding(window, x, odd_side(mode)) : window;
}

Shape kernel_of(Call& call, const Tensor& weights) {
  topi::require_rank_at_least(weights, 3);
  Shape kernel = topi::subrange(weights.shape(), 2);
  const auto listed = call.find<Ints>("kernel_shape");
  if (listed && !topi::may_agree(tir::to_shape(*listed), kernel))
    fail("kernel_shape is [{}], but {}", join(*listed), topi::describe(weights));
  return kernel;
}

Results conv(Call& call) {
  call.annotate(relay::attribute::weight_channel_axis, int64_t{0});
  return topi::conv(call.input(0), call.input(1), call.optional_input(2),
                    conv_window(call, call.input(0), call.input(1)), call.integer("group", 1));
}

Window transposed_window(Call& call, const Tensor& x, const Tensor& weights) {
  Window window = listed_window(call, kernel_of(call, weights));
  topi::require_window_for(x, window);
  const AutoPad mode = auto_pad(call);
  const Ints extra = list_of(call, "output_padding", window.size(), 0);
  const auto sizes = call.find<Ints>("output_shape");
  if (sizes && sizes->size() != window.size() && std::ssize(*sizes) != x.rank())
    fail("output_shape is [{}], but {}", join(*sizes), topi::describe(x));
  for (size_t i = 0; i < window.size(); ++i) {
    topi::WindowAxis& axis = window[i];
    const Expr& extent = x.shape()[2 + i];
    if (sizes || pads_to_same(mode)) {
      const Expr wanted = sizes ? (*sizes)[sizes->size() - window.size() + i] : extent * axis.stride;
      const Expr excess = (extent - 1) * axis.stride + axis.span() + extra[i] - wanted;
      // A result that is to be larger than the filters reach grows at its end.
      topi::split_padding(axis, max(excess, 0), odd_side(mode));
      axis.pad_end = axis.pad_end + min(excess, 0);
    }
    axis.pad_end = simplify(axis.pad_end - extra[i]);
  }
  return window;
}

Results conv_transpose(Call& call) {
  const Tensor x = call.input(0);
  const Tensor weights = call.input(1);
  const Window window = transposed_window(call, x, weights);
  const int64_t groups = call.integer("group", 1);
  if (!topi::may_agree(x.shape()[1], weights.shape()[0]))
    fail("channels differ: {}", topi::describe({x, weights}));
  const Tensor phase_weights =
      call.emit("phase_weights", topi::conv_transpose_weights(weights, window, groups));
  return topi::conv_transpose(x, phase_weights, call.optional_input(2), window, groups);
}

Results deform_conv(Call& call) {
  const Tensor x = call.input(0);
  const Tensor weights = call.input(1);
  topi::require_same_dtype({x, weights, call.optional_input(3).value_or(x)});
  const Window window = conv_window(call, x, weights);
  const Tensor patches =
      call.emit("patches", topi::deformed_patches(x, call.input(2), call.optional_input(4), window,
                                                  call.integer("offset_group", 1)));
  // Each tap has become a channel.
  const Shape rows = {weights.shape()[0], element_count(topi::subrange(weights.shape(), 1))};
  const Tensor filters =
      call.emit("reshape", topi::reshape(topi::widen(weights), concatenate(rows, Shape(window.size(), 1))));
  const std::optional<Tensor> bias =
      call.has_input(3) ? std::optional(topi::widen(call.input(3))) : std::nullopt;
  return topi::cast(x.dtype(), topi::conv(patches, filters, bias, Window(window.size(), {.size = 1}),
                                          call.integer("group", 1)));
}

Results causal_conv(Call& call) {
  const Tensor x = call.input(0);
  const Tensor weights = call.input(1);
  topi::require_rank(x, 3);
  topi::require_rank(weights, 3);
  const Window window = {{.size = weights.shape()[2], .dilation = call.integer("dilation", 1)}};
  topi::require_window_for(x, window);
  if (window[0].dilation > INT32_MAX) fail("attribute dilation is out of range: {}", window[0].dilation);
  const Expr remembered = simplify(window[0].span() - 1);
  const Expr& length = x.shape()[2];
  if (call.has_input(3)) topi::require_shape(call.input(3), topi::replaced(x.shape(), 2, remembered));
  const Tensor samples = call.has_input(3)
                             ? topi::concat({call.input(3), x}, 2)
                             : topi::pad(x, {{}, {}, {.begin = remembered}}, tir::int_constant(x.dtype(), 0));
  const Tensor state = topi::slice(samples, {{.axis = 2, .start = length, .end = length + remembered}});
  const bool is_activated =
      call.choice<bool>("activation", {{"none", false}, {"silu", true}, {"swish", true}});
  const std::optional<Tensor> bias = call.optional_input(2);
  if (length == Expr(0)) return {x, state};
  const Tensor sums = topi::conv(samples, weights, bias, window, x.shape()[1].int_value());
  if (!is_activated) return {sums, state};
  return {
      topi::map_float("swish", call.emit("conv", sums), [](const Expr& sum) { return topi::swish(sum, 1); }),
      state};
}

Results col2im(Call& call) {
  return topi::fold_patches(call.input(0), call.extents(1), listed_window(call, call.extents(2)));
}

Window pool_window(Call& call) {
  const size_t rank = call.required<Ints>("kernel_shape").size();
  return padded_window(call, call.input(0), tir::to_shape(list_of(call, "kernel_shape", rank, 1)));
}

/// Automatic padding fixes the result's size by itself.
Rounding rounding(Call& call) {
  return call.flag("ceil_mode") && auto_pad(call) == AutoPad::none ? Rounding::ceil : Rounding::floor;
}

Results max_pool(Call& call) {
  const Window window = pool_window(call);
  const auto order =
      call.flag("storage_order") ? topi::StorageOrder::column_major : topi::StorageOrder::row_major;
  return {topi::max_pool(call.input(0), window, rounding(call)),
          topi::max_pool_positions(call.input(0), window, rounding(call), order)};
}

Results max_unpool(Call& call) {
  const Tensor x = call.input(0);
  const Window window = pool_window(call);
  topi::require_window_for(x, window);
  Shape shape = x.shape();
  for (size_t i = 0; i < window.size(); ++i) {
    const topi::WindowAxis& axis = window[i];
    shape[2 + i] = (shape[2 + i] - 1) * axis.stride + axis.span() - axis.pad_begin - axis.pad_end;
  }
  if (call.has_input(2)) shape = call.extents(2);
  if (shape.size() != x.shape().size())
    fail("the output shape is {}, but {}", topi::shape_text(shape), topi::describe(x));
  return topi::place(call, x, call.input(1), topi::simplified(shape));
}

Results average_pool(Call& call) {
  const auto divisor =
      call.flag("count_include_pad") ? topi::Divisor::with_padding : topi::Divisor::without_padding;
  return topi::average_pool(call.input(0), pool_window(call), rounding(call), divisor);
}

Results lp_pool(Call& call) {
  return topi::lp_pool(call.input(0), pool_window(call), rounding(call), call.integer("p", 2));
}

Convert global_pool(Tensor (*reduce)(const Tensor&, const Ints&, topi::Dims)) {
  return [reduce](Call& call) {
    const Tensor x = call.input(0);
    topi::require_rank_at_least(x, 2);
    return reduce(x, topi::axis_range(2, x.rank()), topi::Dims::keep);
  };
}

Results global_lp_pool(Call& call) {
  const Tensor x = call.input(0);
  topi::require_rank_at_least(x, 2);
  const Window whole = map_to_vector(topi::subrange(x.shape(), 2),
                                     [](const Expr& extent) { return topi::WindowAxis{extent}; });
  return topi::lp_pool(x, whole, Rounding::floor, call.integer("p", 2));
}

}  // namespace

Window conv_window(Call& call, const Tensor& x, const Tensor& weights) {
  if (x.rank() != weights.rank()) fail("ranks differ: {}", topi::describe({x, weights}));
  return padded_window(call, x, kernel_of(call, weights));
}

Operators window_operators() {
  return {
      {"AveragePool", average_pool},
      {"CausalConvWithState", causal_conv},
      {"Col2Im", col2im, {1, 2}},
      {"Conv", conv},
      {"ConvTranspose", conv_transpose},
      {"DeformConv", deform_conv},
      {"GlobalAveragePool", global_pool(topi::mean)},
      {"GlobalLpPool", global_lp_pool},
      {"GlobalMaxPool", global_pool(topi::max)},
      {"LpPool", lp_pool},
      {"MaxPool", max_pool},
      {"MaxUnpool", max_unpool, {2}},
  };
}

}  // namespace heddle::importer
