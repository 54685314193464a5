#pragma once

#include "topi/resize.h"
#include "topi/window.h"

/// Reading an image at coordinates that are data. Those of a grid run from -1 to 1, and list the last axis
/// first.
namespace heddle::topi {

/// What lies beyond the image.
enum class Outside : uint8_t { zeros, border, reflection };

struct GridSample {
  std::optional<Filter> filter;  ///< With none, the nearest element is read.
  Outside outside = Outside::zeros;
  bool align_corners = false;  ///< Whether -1 and 1 are the centres of the end elements, or their edges.
};

/// `x` is [batch, channels, spatial...] and `grid` [batch, result's spatial..., coordinates].
Tensor grid_sample(const Tensor& x, const Tensor& grid, const GridSample& options);

/// The grid for an image with those spatial extents, transformed by `theta`: [batch, n, n + 1].
Tensor affine_grid(const Tensor& theta, const Shape& spatial, bool align_corners);

/// What a deformable convolution multiplies with its weights, in the working type: [batch, channels * taps,
/// positions...]. Each tap is read, with linear interpolation, at its place in the window plus an offset in
/// elements. `offsets` is [batch, groups * taps * spatial axes, positions...], and `mask`, which scales the
/// taps, [batch, groups * taps, positions...].
Tensor deformed_patches(const Tensor& x, const Tensor& offsets, const OptionalTensor& mask,
                        const Window& window, int64_t groups);

}  // namespace heddle::topi
