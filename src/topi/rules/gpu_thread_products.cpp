// Matmul and convolution without matrix units. A block takes a tile of the result, and each thread keeps a
// part of that in registers:
//
//   blocks for batch, tile
//     for step                             pipelined, unless the sum is short
//       fill both windows
//       for thread: sums += left * right
//     for thread: follower(sums)

#include <algorithm>
#include <array>

#include "support/containers.h"
#include "support/dtype.h"
#include "support/math.h"
#include "tir/rewrite.h"
#include "topi/rules/gpu_products.h"

namespace heddle::topi {

using namespace tir;

namespace {

/// Of a vector of floats.
constexpr int64_t lanes = 4;
constexpr int64_t shortest_step = 8;

/// One side of a block's tile.
struct Side {
  int64_t each;  ///< Results for a thread.
  int64_t threads;

  Side(int64_t extent, int64_t most_each, int64_t most_threads)
      : each(power_of_two_within(extent, 1, most_each)),
        threads(power_of_two_within(heddle::ceil_div(extent, each), 1, most_threads)) {}
  int64_t length() const { return each * threads; }
};

struct Tiling {
  Side u;
  Side v;
  int64_t depth;  ///< Of one step.
  int64_t stages = 1;

  bool is_pipelined() const { return stages > 1; }
  /// A thread's neighbouring results. Longer runs would bring neighbouring threads to the same banks.
  int64_t run() const { return is_pipelined() ? std::min(v.each, lanes) : v.each; }
};

bool choose_to_pipeline(Schedule& s, const Block& block) {
  const int64_t terms = planned_count(block, vars_of(axes_of(block, IterKind::reduction)));
  return s.choose_flag("pipelined", terms >= 4 * shortest_step);
}

int64_t size_along(const Block& block, size_t axis) { return planned_size(block.iters[axis].extent); }

Tiling plain_tiling(Schedule& s, const Block& block) {
  const int64_t most_threads = choose_threads_per_block(s);
  const int64_t depth = s.choose("sum_per_step", shortest_step, {4, 16});
  const Side u(size_along(block, 1), s.choose("rows_per_thread", lanes, {2, 8}),
               s.choose("threads_down", 16, {4, 8, 32}));
  const Side v(size_along(block, 2), s.choose("columns_per_thread", lanes, {2, 8}),
               std::min<int64_t>(most_threads / u.threads, 64));
  return {u, v, depth};
}

/// The sides of a tile, and of each thread's part.
struct TileShape {
  int64_t rows;
  int64_t columns;
  int64_t own_rows;
  int64_t own_columns;
  int64_t fewest_per_multiprocessor;
};

/// The largest of which there are enough.
TileShape usual_shape(const Target& target, const Block& block) {
  constexpr std::array<TileShape, 3> shapes{{{128, 128, 8, 8, 2}, {64, 64, 8, 4, 2}, {32, 64, 4, 4, 0}}};
  const bool has_wide_sums = size_of(block.assignments[0].value->dtype) > sizeof(float);
  return *std::ranges::find_if(
      shapes.begin() + (has_wide_sums ? 1 : 0), shapes.end(), [&](const TileShape& shape) {
        const int64_t whole_tiles = size_along(block, 0) * (size_along(block, 1) * size_along(block, 2) /
                                                            (shape.rows * shape.columns));
        const bool fits = size_along(block, 1) >= shape.rows && size_along(block, 2) >= shape.columns;
        return (fits ? whole_tiles : 0) >= shape.fewest_per_multiprocessor * target.multiprocessors;
      });
}

/// A thin result would leave a few threads to fill the windows, so each takes less of it.
TileShape with_enough_threads(TileShape shape, const Block& block) {
  constexpr int64_t fewest_threads = 64;
  const int64_t rows = power_of_two_within(size_along(block, 1), 1, shape.rows);
  const int64_t columns = power_of_two_within(size_along(block, 2), 1, shape.columns);
  shape.own_rows = std::min(shape.own_rows, rows);
  shape.own_columns = std::min(shape.own_columns, columns);
  while (shape.own_rows * shape.own_columns > std::max<int64_t>(rows * columns / fewest_threads, 1))
    (shape.own_rows >= shape.own_columns ? shape.own_rows : shape.own_columns) /= 2;
  return shape;
}

Tiling pipelined_tiling(const RuleContext& context, const Block& block) {
  Schedule& s = context.s;
  const TileShape usual = with_enough_threads(usual_shape(context.target, block), block);
  const auto choose_side = [&](const std::string& name, size_t axis, int64_t length, int64_t own) {
    length = choose_power_of_two(s, "tile_" + name, length, length / 2, 128);
    own = choose_power_of_two(s, name + "_per_thread", own, 2, 8);
    return Side(size_along(block, axis), own, length / own);
  };
  const Side u = choose_side("rows", 1, usual.rows, usual.own_rows);
  const Side v = choose_side("columns", 2, usual.columns, usual.own_columns);
  const int64_t depth =
      choose_power_of_two(s, "tile_depth", 2 * shortest_step, shortest_step, 4 * shortest_step);
  return {u, v, depth, context.target.has_async_copies ? s.choose("stages", 3, {2, 4}) : 2};
}

/// Gives each thread its part of the tile's sums in each step, and returns the loop over the steps.
Loop share_among_threads(Schedule& s, const Tiling& tiling, const Loop& rows, Loop columns, const Loop& sum) {
  std::optional<Loop> runs;
  if (tiling.run() < tiling.v.each) {
    const auto [turns, in_turn] = s.split(columns, tiling.v.threads * tiling.run());
    s.reorder({in_turn, turns});
    runs = turns;
    columns = in_turn;
  }
  const auto [u_threads, v_threads, u_own, in_run] = s.tile(rows, columns, tiling.u.each, tiling.run());
  const auto [steps, in_step] = s.split(sum, tiling.depth);
  s.reorder({steps, u_threads, v_threads, in_step, u_own, in_run});
  if (runs) {
    s.reorder({*runs, in_run});
    s.unroll(*runs);
  }
  s.bind(s.fuse({u_threads, v_threads}), LoopKind::thread_x);
  s.unroll(in_step);
  s.unroll(u_own);
  s.vectorize(in_run);
  return steps;
}

/// With the thread as axes of their own, each thread's sums are seen to be its own, and stay in registers.
IndexMap layout_of_sums(const Tiling& tiling) {
  return make_index_map(3, [&](const Indices& i) {
    const Expr run = floor_div(i[2], tiling.run());
    const Indices columns =
        tiling.run() == tiling.v.each
            ? Indices{run}
            : Indices{floor_div(i[2], tiling.v.threads * tiling.run()), floor_mod(run, tiling.v.threads)};
    return concatenate(Indices{i[0], floor_div(i[1], tiling.u.each)}, columns,
                       {floor_mod(i[1], tiling.u.each), floor_mod(i[2], tiling.run())});
  });
}

std::vector<std::string> copies_for(const Schedule& s, const std::string& block) {
  return map_to_vector(loads_in(s.block(block)),
                       [&](const Expr& operand) { return writer_of(s, operand->buffer).value(); });
}

}  // namespace

void make_thread_product(const RuleContext& context, const std::string& name) {
  // NOLINTNEXTLINE(performance-unnecessary-copy-initialization): it changes.
  const Block block = context.s.block(name);
  if (!choose_to_pipeline(context.s, block))
    return make_matmul(context.s, name, vars_of(axes_of(block, IterKind::reduction)));
  const std::vector<Var> depth = depth_order(context, block, shortest_step);
  for (const Expr& operand : packable_operands(context, block))
    pack_operand(context.s, operand, depth, DepthPlace::first);
  make_matmul(context.s, name, depth);
  split_long_sum(context, name, {.shortest_part = 128, .deepest_step = 4 * shortest_step});
}

std::vector<std::string> schedule_thread_product(const RuleContext& context, const std::string& anchor,
                                                 const std::string& follower) {
  Schedule& s = context.s;
  const Block block = s.block(anchor);
  const std::vector<Loop> loops = s.loops(anchor);
  const Tiling tiling =
      choose_to_pipeline(s, block) ? pipelined_tiling(context, block) : plain_tiling(s, block);
  const auto& [u, v, depth, stages] = tiling;
  const std::vector<std::string> unpadded_copies = copies_for(s, anchor);
  if (tiling.is_pipelined()) {
    pad_to_tile(s, loops[1], u.length());
    pad_to_tile(s, loops[2], v.length());
    pad_to_tile(s, loops[3], depth);
  }

  const auto [u_blocks, v_blocks, rows, columns] = s.tile(loops[1], loops[2], u.length(), v.length());
  const Loop steps = share_among_threads(s, tiling, rows, columns, loops[3]);
  s.reverse_compute_at(follower, v_blocks);
  s.transform_layout(written_buffers(block)[0].name(), layout_of_sums(tiling));

  const std::vector<std::string> copies = copies_for(s, anchor);
  const int64_t padding = std::max(banks / depth, lanes);  // Vectors stay aligned.
  for (const size_t i : {0, 1}) {
    const Expr operand = loads_in(block)[i];
    const bool is_left =
        operand->buffer.shape()[2] == block.iters[1].extent && !uses(operand, block.iters[2].var);
    fill_tile(s, copies[i], steps, u.threads * v.threads, (is_left ? u : v).length(), padding,
              tiling.is_pipelined() ? lanes : 1);
  }
  for (const Loop& loop : {loops[0], u_blocks, v_blocks}) s.bind(loop, LoopKind::blocks);
  if (tiling.is_pipelined()) {
    s.pipeline(steps, stages);
  } else {
    for (const Loop& loop : {u_blocks, v_blocks, steps}) s.partition(loop);
  }
  return concatenate(unpadded_copies, copies);
}

}  // namespace heddle::topi
