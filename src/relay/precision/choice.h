#pragma once

#include <vector>

#include "relay/precision/dataflow.h"

namespace heddle::relay::precision {

/// What may lose its last digits.
struct Choice {
  /// By tensor: whether it is the result of a product whose factors may be rounded.
  std::vector<bool> multiplies_rounded;
  /// By tensor: whether it is worth rounding when it is stored, and all its readers can bear that.
  std::vector<bool> is_worth_rounding;
  /// By tensor: whether a copy of rounded elements can stay in their type.
  std::vector<bool> may_stay_rounded;
};

/// `dtype` is f16 or bf16. docs/precision.md gives the rules.
Choice choose_what_to_round(const Dataflow& flow, DType dtype);

/// Whether a block only picks elements.
bool only_moves(const tir::Block& block);

}  // namespace heddle::relay::precision
