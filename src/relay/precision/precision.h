#pragma once

#include "relay/passes.h"

namespace heddle::relay {

/// How the factors of a float32 graph's products are rounded.
struct Rounding {
  DType dtype =
      DType::f16;  ///< f16 or bf16. With f32, factors are stored as they were and multiplied as TF32.
  bool only_weights = false;
};

/// Rounds the factors of each matrix product that can bear it, and stores them as they are rounded wherever
/// their other readers allow. All arithmetic stays in float32, and the graph's inputs and outputs keep their
/// types. No node is added: a conversion goes into the definition that writes a value or the one that reads
/// it.
void lower_precision(Graph& graph, const Rounding& rounding, const Evaluator& evaluate);

}  // namespace heddle::relay
