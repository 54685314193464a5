#pragma once

#include "tir/compute.h"
#include "tir/rewrite.h"

namespace heddle::relay {

/// One of the expressions that a stage is made from. To first order, each element of the stage moves by the
/// sum, over its reduced axes and its terms, of `scale` applied to how far `value` moves.
struct Term {
  tir::Expr value;
  tir::ExprMap scale;  ///< Linear, and its own transpose.
};

/// They speak of the axes of the stage's definition.
std::vector<Term> terms_of(const tir::Tensor& stage);

/// `derivative`, reading the stage's element wherever it would compute that again.
tir::Expr reusing_result(const tir::Tensor& stage, const tir::Expr& derivative);

}  // namespace heddle::relay
