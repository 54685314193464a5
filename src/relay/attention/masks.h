#pragma once

#include <unordered_map>

#include "relay/formulas.h"

namespace heddle::relay {

/// `score`, or minus infinity where the index condition `visible` fails.
struct MaskedScore {
  tir::Expr score;
  tir::Expr visible = tir::boolean(true);
};

/// Works out what the masks in scores are made of.
class Masks {
 public:
  Masks(const Graph& graph, Formulas& formulas) : graph_(graph), formulas_(formulas) {}

  /// A score with the same softmax along `key`. Masks that are cheap to compute are no longer loaded, and if
  /// `finds_hidden`, the keys that provably get no weight are set apart.
  MaskedScore separate(const tir::Expr& score, const tir::Axis& row, const tir::Axis& key,
                       const tir::Analyzer& known, bool finds_hidden);

 private:
  /// With the nodes behind it opened, and constants that follow a pattern written as index math.
  tir::Expr spelled_out(const tir::Expr& score, const tir::Analyzer& known);

  const Graph& graph_;
  Formulas& formulas_;
  std::unordered_map<ValueId, tir::Tensor> patterns_;
};

}  // namespace heddle::relay
