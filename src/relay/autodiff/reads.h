#pragma once

#include "relay/autodiff/stages.h"
#include "tir/autodiff/derivatives.h"

/// The adjoint of a read: for each element of the tensor that is read, the sum of `read.value` over the
/// values of `axes` that reach it. It has that tensor's shape, and the type of `read.value`.
namespace heddle::relay {

/// As a gather or a reduction, if the indices can be inverted.
std::optional<tir::Tensor> gather_adjoint(const std::string& name, const std::vector<tir::Axis>& axes,
                                          const tir::Adjoint& read);

/// As a procedure of atomic adds, which takes any indices.
tir::Tensor scatter_adjoint(Stages& stages, const std::vector<tir::Axis>& axes, const tir::Adjoint& read);

}  // namespace heddle::relay
