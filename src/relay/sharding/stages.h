#pragma once

#include <unordered_map>

#include "tir/stmt.h"

/// A compute definition as sharding sees it: a few stages, each of which is spread over devices in its own
/// way. A softmax has three: its maximum, its sum and its result.
namespace heddle::relay::sharding {

/// An index as `offset + sum(coefficient * iterator)`, with the larger coefficients first.
struct Affine {
  struct Term {
    size_t iterator;
    int64_t coefficient;
  };
  std::vector<Term> terms;
  int64_t offset = 0;
};
std::optional<Affine> affine_form(const tir::Expr& index, std::span<const tir::Axis> iterators);

/// One load of an input, or of the result of an earlier stage.
struct Operand {
  tir::Buffer buffer;
  std::vector<std::optional<Affine>> indices;
};

enum class StageKind : uint8_t {
  elementwise,  ///< Its operands may be broadcast.
  transpose,
  reshape,
  broadcast,
  other,
};

struct Stage {
  const tir::Block* block = nullptr;
  StageKind kind = StageKind::other;
  /// The result's axes, then those that are reduced. A gather reduces along each axis that it looks up, as if
  /// it summed the whole table under a mask; the index stands in for that iterator's variable.
  std::vector<tir::Axis> iterators;
  size_t rank = 0;
  std::vector<Operand> operands;

  /// Whether the operand's dimension is read at exactly one iterator of the same extent.
  bool is_direct(const Operand& operand, size_t dim) const;
};

struct Stages {
  std::vector<Stage> list;
  /// By result: the elementwise and padding blocks that are no stages. Each is computed just where it is
  /// read, so its loads are operands of the stages that read it.
  std::unordered_map<tir::Buffer, const tir::Block*> attached;
};

/// The result points into `definition`.
Stages find_stages(const tir::Func& definition);

}  // namespace heddle::relay::sharding
