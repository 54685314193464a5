#pragma once

#include "topi/tensor.h"

namespace heddle::topi {

/// How often each row of `grams` [grams, n] occurs along the last axis of `tokens`, with equal gaps of up to
/// `most_skipped` tokens between its items. Gives i64 [..., grams]; every gram is tried at every place.
Tensor count_ngrams(const Tensor& tokens, const Tensor& grams, int64_t most_skipped);

}  // namespace heddle::topi
