#pragma once

#include <functional>
#include <optional>

#include "relay/formulas.h"

namespace heddle::relay {

struct Softmax {
  tir::Expr score;
  bool empty_rows_are_zero = false;
  bool nan_weights_are_zero = false;
};

/// What `weight` is the softmax of, along `key`. The values that are `inside` are opened to find out.
std::optional<Softmax> match_softmax(Formulas& formulas, const tir::Expr& weight, const tir::Axis& key,
                                     const tir::Analyzer& known, const std::function<bool(ValueId)>& inside);

}  // namespace heddle::relay
