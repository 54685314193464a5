// Each task takes a block of tiles through every stage, so that what lies between them stays in its cache.
//
//   parallel for strip of panels, block of tiles
//     for tile in block, vector of channels: spread = transform(patch)
//     for panel in strip
//       for point, register tile: products = spread * filters
//       for tile in block, vector in panel: follower(transform(products))

#include "topi/rules/winograd.h"

#include <algorithm>
#include <cmath>

#include "support/containers.h"
#include "support/math.h"
#include "tir/rewrite.h"
#include "topi/rules/register_tile.h"

namespace heddle::topi {

using namespace tir;

namespace {

// Times are in multiply-adds of whole vectors.

/// A model's weights come from memory in every run.
constexpr double time_per_weight_byte = 0.375;
/// To transform one vector at one point, on either side of the products.
constexpr double time_per_transform = 7;
/// Less would not be worth the larger weights.
constexpr double least_speedup = 1.3;

/// The rows of a register tile lie at fixed distances here, so they share one address register.
constexpr int64_t max_tile_rows = 14;
constexpr int64_t enough_tasks = 4;

/// The iterator of `result` that each axis of the tiles, and then the filter, comes from.
struct ResultAxes {
  std::vector<Var> images;
  std::vector<Var> positions;
  Var filter;
};

ResultAxes axes_of_result(const Block& result) {
  const Indices source = loads_in(result)[0]->operands;
  ResultAxes axes{.filter = source[3]};
  for (const Iter& iter : result.iters) {
    if (iter.var == axes.filter) continue;
    (uses(source[0], iter.var) || uses(source[1], iter.var) ? axes.positions : axes.images)
        .push_back(iter.var);
  }
  return axes;
}

class WinogradRule {
 public:
  WinogradRule(const RuleContext& context, const WinogradStages& stages)
      : context_(context),
        s_(context.s),
        stages_(stages),
        lanes_(context.target.vector_lanes(DType::f32)),
        points_(size_of_axis(stages.products, 0) * size_of_axis(stages.products, 1)),
        tiles_(size_of_axis(stages.products, 2)),
        channels_(size_of_axis(stages.spread, 3)),
        vectors_(heddle::ceil_div(size_of_axis(stages.products, 3), lanes_)),
        tile_(choose_register_tile(context, tiles_, vectors_, max_tile_rows)) {}

  void apply(const std::optional<std::string>& follower) {
    make_channels_contiguous();
    const auto [task, panels] = schedule_results(follower);
    const std::string store = schedule_products(panels);
    schedule_spreading(task);

    s_.transform_layout(result_of(stages_.spread), by_vectors());
    s_.transform_layout(s_.block(store).assignments[0].target->buffer.name(), by_vectors());
  }

 private:
  int64_t size_of_axis(const std::string& block, size_t axis) const {
    return typical_size(s_.block(block).iters[axis].extent);
  }
  std::string result_of(const std::string& block) const { return written_buffers(s_.block(block))[0].name(); }
  std::vector<Loop> own_loops(const std::string& block) const {
    const std::vector<Loop> loops = s_.loops(block);
    return {loops.end() - std::ssize(s_.block(block).iters), loops.end()};
  }
  int64_t panel_width() const { return tile_.vectors * lanes_; }

  /// Puts a vector of each tile side by side, so that a register tile sweeps through memory in order.
  IndexMap by_vectors() const {
    return make_index_map(4, [&](const Indices& i) {
      return Indices{floor_div(i[3], lanes_), i[0], i[1], i[2], floor_mod(i[3], lanes_)};
    });
  }

  /// The most register tiles in a block, and panels in a strip. Each block streams the filters again, and
  /// each strip spreads its block again.
  std::pair<int64_t, int64_t> task_size() const {
    const int64_t rows = heddle::ceil_div(tiles_, tile_.rows);
    const int64_t panels = heddle::ceil_div(vectors_, tile_.vectors);
    const Target& target = context_.target;
    const bool filters_stay = points_ * channels_ * vectors_ * target.vector_bytes <= 2 * target.l2_bytes / 3;
    const int64_t most_rows = heddle::ceil_div(filters_stay ? 12 : 28, tile_.rows);
    const int64_t block = choose_near(s_, "block_tiles", even_part(rows, most_rows), rows);
    const int64_t blocks = heddle::ceil_div(rows, block);
    const int64_t strips = blocks >= 2 * enough_tasks ? 1 : std::max<int64_t>(enough_tasks / blocks, 2);
    return {block, choose_near(s_, "strip_panels", heddle::ceil_div(panels, strips), panels)};
  }

  void make_channels_contiguous() {
    const Block patch = s_.block(stages_.patch);  // NOLINT(performance-unnecessary-copy-initialization)
    const Expr data = loads_in(patch).back();
    const Var& channel = patch.iters[3].var;
    if (first_step(data, channel) == 1 || !contains(data->operands, channel)) return;
    const std::string copy = s_.cache_read(patch.name, data->buffer.name());
    make_innermost(s_, loads_in(s_.block(patch.name)).back(), channel);
    schedule_rows(context_, copy, {});
  }

  /// Returns the loops over tasks and over panels.
  std::array<Loop, 2> schedule_results(const std::optional<std::string>& follower) {
    const std::string& name = stages_.result;
    const ResultAxes axes = axes_of_result(s_.block(name));
    const int64_t side = size_of_axis(stages_.gathered, 0);
    const auto [block_rows, strip_panels] = task_size();
    std::vector<Loop> images = loops_of(s_, name, axes.images);
    std::vector<Loop> single;
    std::ranges::copy_if(images, std::back_inserter(single),
                         [&](const Loop& loop) { return s_.extent(loop).as_int() == 1; });
    for (const Loop& loop : single) std::erase(images, loop);
    const auto [down, y] = s_.split(loop_of(s_, name, axes.positions[0]), side);
    const auto [across, x] = s_.split(loop_of(s_, name, axes.positions[1]), side);
    const auto [all_panels, in_panel] = s_.split(loop_of(s_, name, axes.filter), panel_width());
    const auto [strips, panels] = s_.split(all_panels, strip_panels);
    const auto [vector, lane] = s_.split(in_panel, lanes_);
    s_.reorder(concatenate(single, {strips}, images, {down, across, panels, vector, y, x, lane}));
    const auto [blocks, tile] =
        s_.split(s_.fuse(concatenate(images, {down, across})), block_rows * tile_.rows);
    s_.reorder({panels, tile});
    s_.vectorize(lane);
    s_.parallel(strips);
    s_.parallel(blocks);
    if (follower) s_.reverse_compute_at(*follower, x);

    s_.compute_at(stages_.direct, x);
    const Loop filters = loop_of(s_, stages_.direct, s_.block(stages_.direct).iters[filter_axis()].var);
    std::vector<Loop> direct = own_loops(stages_.direct);
    std::erase(direct, filters);
    s_.reorder(concatenate(direct, {filters}));
    s_.vectorize(filters);

    unroll_transform(stages_.gathered_down, unroll_transform(stages_.gathered, vector, 1), 0);
    return {blocks, panels};
  }

  size_t filter_axis() const {
    const Block& result = s_.block(stages_.result);
    return *index_of(vars_of(axes_of(result)), axes_of_result(result).filter);
  }

  /// Computes a stage for one vector of one tile, a line along `axis` at a time. Returns `at`.
  Loop unroll_transform(const std::string& block, const Loop& at, size_t axis) {
    s_.compute_at(block, at);
    const std::vector<Loop> loops = own_loops(block);
    s_.reorder({loops[2], loops[1 - axis], loops[axis], loops[3]});
    s_.unroll(loops[0]);
    s_.unroll(loops[1]);
    s_.vectorize(loops[3]);
    return at;
  }

  /// Returns the block that stores them.
  std::string schedule_products(const Loop& panels) {
    const std::string store = s_.cache_write(stages_.products);
    s_.compute_at(store, panels);
    const std::vector<Loop> outer = own_loops(store);
    const Loop point = s_.fuse({outer[0], outer[1]});
    const auto [register_tiles, row] = s_.split(outer[2], tile_.rows);
    unroll_tile(row, outer[3], {});
    s_.partition(register_tiles);
    s_.partition(panels);

    s_.compute_at(stages_.products, register_tiles);
    const std::vector<Loop> inner = own_loops(stages_.products);
    const auto [channel_vectors, in_vector] = s_.split(inner[4], lanes_);
    // A loop of one or two turns over a narrow vector costs more than its code would.
    const int64_t unrolling =
        lanes_ <= 8 ? s_.choose("sum_unrolling", lanes_, {2, 4}) : choose_sum_unrolling(s_, tile_);
    const auto [rolled, unrolled] = s_.split(in_vector, std::min(lanes_, unrolling));
    unroll_tile(inner[2], inner[3], {channel_vectors, rolled, unrolled});
    s_.unroll(unrolled);
    s_.partition(channel_vectors);

    const std::string filters = match_contraction(s_.block(stages_.products))->weights->buffer.name();
    if (!context_.is_constant(match_contraction(s_.block(stages_.products))->weights->buffer)) return store;
    s_.transform_layout(filters, make_index_map(4, [&](const Indices& i) {
                          return Indices{floor_div(i[3], panel_width()), i[0] * size_of_axis(store, 1) + i[1],
                                         i[2], floor_mod(i[3], panel_width())};
                        }));
    if (s_.choose_flag("prefetch", true)) s_.prefetch(filters, point, rolled);
    return store;
  }

  void unroll_tile(const Loop& row, const Loop& columns, const std::vector<Loop>& sum) {
    const auto [vector, lane] = s_.split(columns, lanes_);
    s_.reorder(concatenate(sum, {row, vector, lane}));
    s_.unroll(row);
    s_.unroll(vector);
    s_.vectorize(lane);
  }

  void schedule_spreading(const Loop& task) {
    s_.compute_at(stages_.spread, task);
    const std::vector<Loop> loops = own_loops(stages_.spread);
    const auto [vector, lane] = s_.split(loops[3], lanes_);
    s_.reorder({loops[2], vector, loops[0], loops[1], lane});
    s_.unroll(loops[0]);
    s_.unroll(loops[1]);
    s_.vectorize(lane);
    unroll_transform(stages_.spread_down, vector, 0);
    unroll_transform(stages_.patch,
                     loop_of(s_, stages_.spread_down, s_.block(stages_.spread_down).iters[1].var), 0);
  }

  const RuleContext& context_;
  Schedule& s_;
  const WinogradStages& stages_;
  const int64_t lanes_;
  const int64_t points_;
  const int64_t tiles_;
  const int64_t channels_;
  const int64_t vectors_;  ///< Of filters.
  const RegisterTile tile_;
};

}  // namespace

std::optional<int64_t> winograd_tile_side(const Filtering& filtering, const Target& target) {
  const int64_t lanes = target.vector_lanes(DType::f32);
  const auto size = [](const Shape& shape) { return static_cast<double>(typical_size(shape)); };
  const double channels = size({filtering.channel.extent});
  const double channel_vectors = std::ceil(channels / static_cast<double>(lanes));
  const double filter_vectors = std::ceil(size({filtering.filter.extent}) / static_cast<double>(lanes));
  const auto time_of_products = [&](double terms, double rows) {
    return terms * channels * filter_vectors * std::max(rows, time_per_weight_byte * target.vector_bytes);
  };
  std::optional<int64_t> best;
  double least =
      time_of_products(size(extents_of(filtering.taps)), size(filtering.tile_grid(1))) / least_speedup;
  for (const int64_t side : {2, 4}) {
    const double points = size({side + 2, side + 2});
    const double tiles = size(filtering.tile_grid(side));
    const double time = time_of_products(points, tiles) +
                        points * tiles * (channel_vectors + filter_vectors) * time_per_transform;
    if (time >= least) continue;
    least = time;
    best = side;
  }
  return best;
}

void lay_out_winograd(const RuleContext& context, const WinogradStages& stages) {
  Schedule& s = context.s;
  if (writes_output(s, s.block(stages.result))) s.cache_write(stages.result);
  const Var filter = axes_of_result(s.block(stages.result)).filter;
  const size_t axis = *index_of(vars_of(axes_of(s.block(stages.result))), filter);
  make_innermost(s, s.block(stages.result).assignments[0].target, filter);
  const Block& direct = s.block(stages.direct);
  if (const Expr weights = loads_in(direct).back(); context.is_constant(weights->buffer))
    make_innermost(s, weights, Var(direct.iters[axis].var));
}

std::vector<std::string> schedule_winograd(const RuleContext& context, const WinogradStages& stages,
                                           const std::string& last,
                                           const std::vector<std::string>& unplaced) {
  const auto is_result = [](const RuleContext& within, const Block& block) {
    return find_winograd(within.s.func())->result == block.name;
  };
  const bool follows = anchor_of(context, context.s.block(last), unplaced, is_result) &&
                       !would_scatter(context, context.s.block(last));
  if (last != stages.result && !follows) return schedule_rows(context, last, {});
  std::vector<std::string> placed = winograd_blocks(context.s.func());
  WinogradRule(context, stages).apply(follows ? std::optional(last) : std::nullopt);
  return placed;
}

}  // namespace heddle::topi
