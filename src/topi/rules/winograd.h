#pragma once

#include "topi/rules/stages.h"
#include "topi/winograd.h"

/// When minimal filtering pays on a CPU, and how it is scheduled there.
namespace heddle::topi {

/// The side of the tiles in which the sums are fastest, if that is clearly faster than as they are.
std::optional<int64_t> winograd_tile_side(const Filtering& filtering, const Target& target);

/// Comes before layouts are chosen for the other stages, which follow these.
void lay_out_winograd(const RuleContext& context, const WinogradStages& stages);
/// Schedules `last`, which is the result of the stages or comes after it, and returns the blocks that now
/// live in its loops.
std::vector<std::string> schedule_winograd(const RuleContext& context, const WinogradStages& stages,
                                           const std::string& last, const std::vector<std::string>& unplaced);

}  // namespace heddle::topi
