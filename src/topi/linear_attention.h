#pragma once

#include "topi/emitter.h"

namespace heddle::topi {

/// Operands for each token are [batch, heads, tokens, size]. Those with fewer heads than the values, or the
/// queries, share each among neighbours.
struct LinearAttention {
  Tensor queries;
  Tensor keys;
  Tensor values;
  OptionalTensor state;      ///< [batch, value heads, key size, value size]. By default zeros.
  OptionalTensor log_decay;  ///< Of the state's rows, or of all of them if its size is 1.
  /// Of size 1. If given, the state moves towards each value by this much, instead of adding it.
  OptionalTensor rate;
  bool keeps_history = false;
};

/// All in f32.
struct Recalled {
  Tensor output;  ///< Each query times the state after its token.
  Tensor state;
  Tensor history;  ///< [batch, tokens, ...] of states, or with no tokens unless it is to be kept.
};

/// For each token, decays the state and adds the outer product of the key and the value.
Recalled linear_attention(Emitter& graph, const LinearAttention& operands);

}  // namespace heddle::topi
