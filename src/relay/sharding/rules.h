#pragma once

#include "relay/sharding/mesh.h"
#include "relay/sharding/stages.h"

namespace heddle::relay::sharding {

struct Factor {
  int64_t size = 1;            ///< For a symbolic extent, a typical one.
  bool passes_through = true;  ///< Whether cutting it needs no reduction and shifts no elements.
};

/// For each dimension of a tensor, its factors, major first.
using TensorFactors = std::vector<std::vector<size_t>>;

/// How the dimensions of an operation's tensors correspond, as in an einsum.
struct Rule {
  std::vector<Factor> factors;
  std::vector<TensorFactors> operands;
  TensorFactors result;  ///< Every result has the same.
};

/// Read off the stage's indices. Except in a reshape, the first factors are its iterators.
Rule derive_rule(const Stage& stage);
/// One factor for each dimension, which all the tensors share.
Rule elementwise_rule(const tir::Shape& shape, size_t operands);
/// The tensors share their first `row_axes` dimensions, and no others.
Rule row_rule(const std::vector<tir::Buffer>& operands, const tir::Buffer& result, size_t row_axes);

/// The axes of a tensor's dimensions, as axes of factors.
struct Projection {
  std::vector<Axes> by_factor;
  std::vector<Axes> overflow;  ///< By dimension: the trailing axes that its factors cannot divide.
};
Projection project(const Rule& rule, const TensorFactors& tensor, const std::vector<Axes>& dims);
/// The reverse for one dimension. It stops after a factor that is not fully cut, as shards are never strided.
Axes join_factors(const Rule& rule, const std::vector<size_t>& dim, const std::vector<Axes>& by_factor);

}  // namespace heddle::relay::sharding
