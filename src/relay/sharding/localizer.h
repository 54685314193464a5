#pragma once

#include "relay/sharding/assignment.h"
#include "relay/sharding/emitter.h"

namespace heddle::relay::sharding {

/// Rewrites the stages of one definition to compute only a device's pieces. Formulas see the indices of the
/// whole tensors, so masks, padding and positions stay as they are; only loads are redirected.
class Localizer {
 public:
  /// Gives a tensor that holds those pieces of an input or of an earlier stage's result.
  using Fetch = std::function<tir::Tensor(const tir::Buffer&, const Pieces&)>;

  Localizer(const Stages& stages, const Emitter& emitter, Fetch fetch)
      : stages_(stages), emitter_(emitter), fetch_(std::move(fetch)) {}

  Tensors localize(const Stage& stage, const Assignment& assignment);
  /// Later stages compute attached blocks anew.
  void forget() { attached_.clear(); }

 private:
  class Formula;

  Tensors localize(const tir::Block& block, const std::vector<tir::Axis>& iterators, const Pieces& pieces);
  tir::Tensor pieces_of(const tir::Buffer& buffer, const Pieces& pieces);

  const Stages& stages_;
  const Emitter& emitter_;
  Fetch fetch_;
  std::unordered_map<tir::Buffer, std::vector<std::pair<Pieces, tir::Tensor>>> attached_;
};

}  // namespace heddle::relay::sharding
