#pragma once

#include "relay/builder.h"

namespace heddle::driver {

/// Derives the definition of a slice of a tensor from that of the whole. Where a tensor is read along the
/// sliced axis, only its own slice is computed, and so on back to the constants.
class Slicer {
 public:
  /// A placeholder for the slice of a constant.
  struct Part {
    tir::Tensor whole;
    int axis = 0;
    tir::Tensor slice;
  };

  Slicer(relay::Tensors constants, tir::Expr start, int64_t width)
      : constants_(std::move(constants)), start_(std::move(start)), width_(width) {}

  tir::Tensor slice(const tir::Tensor& tensor, int axis);
  const std::vector<Part>& parts() const { return parts_; }

 private:
  tir::Tensor slice_definition(const tir::Tensor& tensor, int axis, const tir::Shape& shape);

  relay::Tensors constants_;
  tir::Expr start_;
  int64_t width_;
  std::vector<Part> parts_;
  std::unordered_map<tir::Tensor, std::map<int, tir::Tensor>> slices_;
};

/// `width` indices of one axis, from `start`. The elements are shared if they are contiguous.
Array slice_of(const Array& array, int axis, int64_t start, int64_t width);

}  // namespace heddle::driver
