#include "topi/rules/register_tile.h"

#include <algorithm>
#include <map>

#include "support/containers.h"
#include "support/math.h"

namespace heddle::topi {
namespace {

/// The time for one step of the sum, in tenths of a multiply-add.
int64_t step_cost(const Target& target, RegisterTile tile) {
  if (tile.rows == 0 || tile.vectors == 0) return 0;
  const int64_t multiply_adds = 10 * tile.rows * tile.vectors;
  const int64_t loads = 10 * (tile.rows + tile.vectors);
  const int64_t latency = int64_t{11} * target.multiply_adds_in_flight;  // Exactly enough leaves no slack.
  // Loads are never quite free, and the weights stream from the second-level cache a whole vector at a time.
  return std::max({multiply_adds, loads, latency}) + tile.rows + 3 * tile.vectors;
}

/// The tiles that fit in registers beside their operands, by the cost of covering the result with them,
/// ragged edges included.
std::multimap<int64_t, RegisterTile> tiles_by_cost(const Target& target, int64_t rows, int64_t vectors,
                                                   int64_t most_rows) {
  std::multimap<int64_t, RegisterTile> tiles;
  for (int64_t r = 1; r <= std::min(rows, most_rows); ++r) {
    const auto panel_cost = [&](int64_t v) {
      return rows / r * step_cost(target, {r, v}) + step_cost(target, {rows % r, v});
    };
    for (int64_t v = 1; v <= vectors && r * v + (r > 1 ? v : 0) + 1 <= target.vector_registers; ++v)
      tiles.emplace(vectors / v * panel_cost(v) + panel_cost(vectors % v), RegisterTile{r, v});
  }
  return tiles;
}

}  // namespace

RegisterTile choose_register_tile(const RuleContext& context, int64_t rows, int64_t vectors,
                                  int64_t most_rows) {
  constexpr size_t most_widths = 4;
  constexpr size_t most_heights = 3;
  const std::multimap<int64_t, RegisterTile> tiles = tiles_by_cost(context.target, rows, vectors, most_rows);
  std::vector<int64_t> widths;
  for (const auto& [cost, tile] : tiles) {
    if (widths.size() < most_widths) push_unique(widths, tile.vectors);
  }
  const int64_t width = context.s.choose("tile_vectors", widths[0], widths);
  std::vector<int64_t> heights;
  for (const auto& [cost, tile] : tiles) {
    if (tile.vectors == width && heights.size() < most_heights) heights.push_back(tile.rows);
  }
  return {context.s.choose("tile_rows", heights[0], heights), width};
}

int64_t choose_sum_unrolling(Schedule& s, RegisterTile tile) {
  constexpr int64_t multiply_adds_per_iteration = 48;
  const int64_t steps = std::clamp<int64_t>(multiply_adds_per_iteration / (tile.rows * tile.vectors), 1, 4);
  return s.choose("sum_unrolling", floor_power(steps), {1, 2, 4, 8});
}

}  // namespace heddle::topi
