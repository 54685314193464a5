#pragma once

#include "tir/rewrite.h"

namespace heddle::relay {

/// A change of variables after which some of the axes of a loop nest name the element that it reads, and the
/// others count the iterations that read the same one.
///
/// `x[y * 2 + k]` has the digits `q` and `r` of the element `q * 2 + r`; `r` is its phase. With `k = j * 2 +
/// r` and `y = q - j`, what is left is `j`, which takes every other tap.
struct Inversion {
  std::vector<tir::Axis> digits;
  size_t phases = 0;  ///< How many of the digits, which come first.
  std::vector<tir::Axis> repeats;
  tir::Substitution old_axes;      ///< In terms of those.
  std::vector<tir::Expr> bounds;   ///< Where the old axes are within their extents.
  std::vector<tir::Expr> matches;  ///< Indices that were not solved for, but must agree. They may read data.
  std::vector<tir::Expr> is_inside;  ///< What holds for any digits that name an element.

  std::vector<tir::Axis> element;  ///< Over the tensor that is read.
  tir::Indices digits_of_element;
  tir::Expr is_reached;  ///< Whether the element has digits.
};

/// Nothing, if an index is not quasi-affine in axes that the other indices leave open.
std::optional<Inversion> invert_read(const std::vector<tir::Axis>& axes, const tir::Expr& load);

/// Where some phases have fewer taps than others: one inversion for each, with only the taps that reach it.
std::vector<Inversion> split_phases(const Inversion& inversion);

}  // namespace heddle::relay
