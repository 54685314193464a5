#pragma once

#include "topi/tensor.h"

/// Winograd's minimal filtering for 3x3 windows that move by one. A square tile of 2x2 or 4x4 results takes
/// 16 or 36 multiplications for each pair of channels, and not 36 or 144.
namespace heddle::topi {

/// A float32 sum over one axis of channels and two of taps, in terms of a block's iterators.
struct Filtering {
  const tir::Block* block = nullptr;
  Expr data;
  Expr weights;
  Axis filter;
  Axis channel;
  std::vector<Axis> images;  ///< The spatial axes that the window does not move along, but for `filter`.
  std::vector<Axis> positions;
  std::vector<Axis> taps;  ///< One for each of `positions`.

  /// How many tiles of that side cover each image, after the extents of `images`.
  Shape tile_grid(int64_t side) const;
};
std::optional<Filtering> match_filtering(const tir::Block& block);

/// The constants that `transform_filters` takes.
Array filter_coefficients(int64_t side);
/// `weights` stands for the buffer that the filtering reads them from.
Tensor transform_filters(const Filtering& filtering, const Tensor& weights, const Tensor& coefficients);

/// The same sums, given what `transform_filters` makes of the weights. An infinity or a NaN would spread over
/// the tiles that it touches, so a result that is not finite is summed again as it was defined.
Tensor filter_in_tiles(const Filtering& filtering, const Tensor& data, const Tensor& weights,
                       const Tensor& transformed);

/// The blocks that `filter_in_tiles` defines, producers first. The first two axes of the first six are the
/// place within a tile, and the last two the tile and the channel.
struct WinogradStages {
  std::string patch;
  std::string spread_down;
  std::string spread;
  std::string products;
  std::string gathered_down;
  std::string gathered;
  std::string direct;
  std::string result;
};
std::optional<WinogradStages> find_winograd(const tir::Func& func);
/// Their names, or none.
std::vector<std::string> winograd_blocks(const tir::Func& func);

}  // namespace heddle::topi
