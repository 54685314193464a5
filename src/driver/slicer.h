#pragma once

#include "relay/builder.h"

namespace heddle::driver {

/// Derives the definition of a slice of a tensor from that of the whole. Where a tensor is read along the
/// sliced axis, only its own slice is computed, and so on back to the constants. Each slice is the same share
/// of its tensor, though their axes may differ in length, as groups do from their channels.
class Slicer {
 public:
  /// A placeholder for the slice of a constant.
  struct Part {
    tir::Tensor whole;
    int axis = 0;
    tir::Tensor slice;
  };

  /// `width` indices from `start`, of an axis that has `extent`.
  struct Span {
    tir::Expr start;
    int64_t width = 0;
    int64_t extent = 0;
  };

  Slicer(relay::Tensors constants, Span span) : constants_(std::move(constants)), span_(std::move(span)) {}

  tir::Tensor slice(const tir::Tensor& tensor, int axis);
  const std::vector<Part>& parts() const { return parts_; }
  /// What a span's start and width must be multiples of, for the slices that were made.
  int64_t granule() const { return granule_; }

 private:
  tir::Tensor slice_definition(const tir::Tensor& tensor, int axis, const tir::Shape& shape);
  tir::Expr start_along(int64_t extent) const;

  relay::Tensors constants_;
  Span span_;
  int64_t granule_ = 1;
  std::vector<Part> parts_;
  std::unordered_map<tir::Tensor, std::map<int, tir::Tensor>> slices_;
};

/// `width` indices of one axis, from `start`. The elements are shared if they are contiguous.
Array slice_of(const Array& array, int axis, int64_t start, int64_t width);

}  // namespace heddle::driver
