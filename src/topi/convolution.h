#pragma once

#include "topi/window.h"

namespace heddle::topi {

/// `x` is [batch, channels, spatial...] and `weights` [filters, channels / groups, kernel...].
Tensor conv(const Tensor& x, const Tensor& weights, const OptionalTensor& bias, const Window& window,
            int64_t groups);
/// The same for integers of any two types, summed as i32. The padding holds `fill`.
Tensor integer_conv(const Tensor& x, const Tensor& weights, const Expr& fill, const Window& window,
                    int64_t groups);

/// A transposed convolution is an ordinary one that computes every phase of the stride as a channel of its
/// own, followed by a shuffle. That spares the multiplications by the zeros between input elements.
///
/// `weights` is [channels, filters / groups, kernel...]. The result depends on them alone, so it can be
/// folded.
Tensor conv_transpose_weights(const Tensor& weights, const Window& window, int64_t groups);
/// The window's pads are cut from the result; a negative one extends it.
Tensor conv_transpose(const Tensor& x, const Tensor& phase_weights, const OptionalTensor& bias,
                      const Window& window, int64_t groups);

/// Adds patches up into an image with those spatial extents. `patches` is [batch, channels * taps,
/// positions].
Tensor fold_patches(const Tensor& patches, const Shape& spatial, const Window& window);

}  // namespace heddle::topi
