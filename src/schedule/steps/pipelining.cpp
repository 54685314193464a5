#include <algorithm>
#include <string>

#include "schedule/nest.h"
#include "schedule/schedule.h"
#include "support/containers.h"

namespace heddle::schedule {

using namespace tir;

namespace {

constexpr int64_t max_stages = 16;

/// Whether the block computes, from nothing that changes meanwhile, a temporary that lasts one iteration.
bool fills_window(Func& func, const Site& site, const Site& loop) {
  const Block& block = site.block();
  const std::vector<Buffer> written = written_buffers(block);
  const auto depth = site.depth_of(loop.loop());
  if (!depth || block.combiner || written.size() != 1 || !contains(func.temporaries, written[0]))
    return false;
  for (const Buffer& source : read_buffers(block)) {
    if (std::ranges::any_of(writers_of(func, source),
                            [&](const Site& writer) { return writer.nest == site.nest; }))
      return false;
  }
  const std::vector<Site> readers = readers_of(func, written);
  const For* own = *depth + 1 < site.loops.size() ? site.loops[*depth + 1] : nullptr;
  return std::ranges::all_of(readers,
                             [&](const Site& reader) { return reader.depth_of(loop.loop()).has_value(); }) &&
         std::ranges::any_of(readers,
                             [&](const Site& reader) { return own == nullptr || !reader.depth_of(*own); });
}

}  // namespace

void Schedule::pipeline(const Loop& loop, int64_t stages) {
  const Refusal refuse("pipeline loop {}", loop.name);
  const Site site = find_loop(func_, loop.name);
  refuse.unless_serial(site.loop());
  if (stages < 1 || stages > max_stages)
    refuse("it can have from 1 to {} stages, not {}", max_stages, stages);
  for (const For* around : site.loops) {
    if (around->kind == LoopKind::thread_x)
      refuse("it is inside thread loop {}, so threads share nothing in it", around->var->name);
  }
  if (stages > 1 && std::ranges::none_of(block_sites(func_),
                                         [&](const Site& block) { return fills_window(func_, block, site); }))
    refuse("no block in it fills a temporary from the inputs alone; use cache_read and compute_at first");
  site.loop().stages = static_cast<int>(stages);
  trace_.push_back({"pipeline", {loop.name, std::to_string(stages)}});
}

}  // namespace heddle::schedule
