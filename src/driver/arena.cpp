#include "driver/arena.h"

#include "memory/offsets.h"
#include "support/math.h"

namespace heddle::driver {

using runtime::Location;
using runtime::Space;

namespace {

std::vector<memory::Lifetime> find_lifetimes(runtime::Program& program,
                                             std::span<const int64_t> buffer_bytes) {
  std::vector<memory::Lifetime> lifetimes(buffer_bytes.size());
  for (int64_t now = 0; now < std::ssize(program.steps); ++now) {
    for (const Location* location : locations_in(program.steps[now])) {
      if (location->space != Space::arena) continue;
      memory::Lifetime& lifetime = lifetimes[location->position];
      lifetime = {lifetime.end == 0 ? now : lifetime.start, now + 1,
                  round_up(buffer_bytes[location->position], buffer_alignment)};
    }
    // What a loop takes from before it must last for every trip.
    const auto* jump = std::get_if<runtime::Jump>(&program.steps[now]);
    if (jump == nullptr || jump->target > now) continue;
    for (memory::Lifetime& lifetime : lifetimes) {
      if (lifetime.start < jump->target && lifetime.end > jump->target) lifetime.end = now + 1;
    }
  }
  return lifetimes;
}

}  // namespace

void place_in_arena(runtime::Program& program, std::span<const int64_t> buffer_bytes) {
  const std::vector<memory::Lifetime> lifetimes = find_lifetimes(program, buffer_bytes);
  const std::vector<int64_t> offsets = memory::plan_offsets(lifetimes);
  for (runtime::Step& step : program.steps) {
    for (Location* location : locations_in(step)) {
      if (location->space == Space::arena) location->position = offsets[location->position];
    }
  }
  for (size_t i = 0; i < offsets.size(); ++i)
    program.arena_bytes = std::max(program.arena_bytes, offsets[i] + lifetimes[i].size);
  program.arena_lower_bound_bytes = memory::lower_bound_bytes(lifetimes);
}

}  // namespace heddle::driver
