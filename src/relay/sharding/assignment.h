#pragma once

#include <map>

#include "relay/sharding/pieces.h"
#include "relay/sharding/rules.h"

namespace heddle::relay::sharding {

/// What surrounds a stage.
struct Surroundings {
  std::vector<std::vector<Placement>> operands;  ///< For each, the placements in which it exists.
  std::vector<Axes> carried;       ///< For each, the partial axes that the stage need not reduce.
  std::vector<Placement> results;  ///< Where each belongs, with the partial axes that it may keep.
};

/// How the work of a stage is divided.
struct Assignment {
  Pieces iterators;  ///< None for a reshape.
  std::vector<Pieces> operands;
  Placement result;
};

/// Gives each factor the axes that move the fewest bytes, and among those the ones that use the most devices.
/// A model's layers repeat, so it remembers its answers. The stages must outlive it.
class Assigner {
 public:
  const Assignment& assign(const Stage& stage, const Rule& rule, const Surroundings& surroundings);

 private:
  std::map<std::vector<int64_t>, Assignment> answers_;
};

/// The cheapest route from any of the placements, and which one that starts from.
std::pair<size_t, Route> cheapest_route(const tir::Shape& shape, const std::vector<Placement>& placements,
                                        const Pieces& pieces, const Axes& partial);

/// `home`, with those of its partial axes that `computed` has.
Placement destination(const Placement& computed, Placement home);

}  // namespace heddle::relay::sharding
