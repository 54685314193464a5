#pragma once

#include "relay/autodiff/stages.h"
#include "tir/autodiff/derivatives.h"

namespace heddle::relay {

/// For each element of the one tensor that is read, the sum of the reads' values over the values of `axes`
/// that reach it. That is a gather or a reduction if the indices can be inverted, and else a procedure of
/// atomic adds.
tir::Tensor adjoint_of_reads(Stages& stages, const std::string& name, const std::vector<tir::Axis>& axes,
                             const std::vector<tir::Adjoint>& reads);

}  // namespace heddle::relay
