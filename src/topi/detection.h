#pragma once

#include "topi/emitter.h"

/// Operators on boxes, as object detectors use them.
namespace heddle::topi {

struct Suppression {
  bool has_centres = false;  ///< Whether a box is its centre and its size, rather than two opposite corners.
  Expr most_per_class = 0;   ///< This and the thresholds may be read from data.
  Expr most_overlap = 0.0;   ///< As intersection over union.
  std::optional<Expr> score_threshold;  ///< Only boxes above it are considered.
};

/// For each class, keeps boxes by falling score unless they overlap one already kept. `boxes` is
/// [batch, boxes, 4] and `scores` [batch, classes, boxes]. Gives rows of (batch, class, box).
Tensor suppress_overlaps(Emitter& graph, const Tensor& boxes, const Tensor& scores,
                         const Suppression& options);

/// How a region of an image is divided.
struct Bins {
  int64_t rows = 1;
  int64_t columns = 1;
  double scale = 1;  ///< From the regions' coordinates to the image's.
};

struct RegionSampling {
  int64_t samples = 0;     ///< Along each axis of a bin. With 0, about one for each element of the image.
  bool is_centred = true;  ///< Whether element 0 lies at 0.5.
  bool takes_greatest = false;  ///< Of the weighted corners of all samples, rather than the samples' mean.
};

/// `x` is [batch, channels, height, width], `regions` rows of (x1, y1, x2, y2), and `images` their batch
/// indices. Gives [regions, channels, rows, columns].
Tensor align_regions(Emitter& graph, const Tensor& x, const Tensor& regions, const Tensor& images,
                     const Bins& bins, const RegionSampling& sampling);
/// The greatest element in each bin, or 0 if it has none. `regions` has rows of (image, x1, y1, x2, y2).
Tensor max_pool_regions(Emitter& graph, const Tensor& x, const Tensor& regions, const Bins& bins);

}  // namespace heddle::topi
