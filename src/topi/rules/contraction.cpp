// Matmul and convolution: a register tile of rows by columns sweeps the whole sum, over a packed panel of
// weights.
//
//   parallel for batch, block of rows, strip of panels
//     [pack the strip, unless the weights are constant]
//     for tile in block, panel in strip
//       for k: tile += data[rows, k] * panel[k, columns]
//       follower(tile)

#include <numeric>

#include "support/containers.h"
#include "support/math.h"
#include "tir/compute.h"
#include "tir/rewrite.h"
#include "topi/rules/register_tile.h"
#include "topi/rules/stages.h"

namespace heddle::topi {

using namespace tir;

namespace {

/// More rows would need more address registers than there are.
constexpr int64_t max_tile_rows = 8;
constexpr int64_t enough_tasks = 12;
/// Fetching or packing a panel is cheap once this many tiles share it.
constexpr int64_t tiles_per_packing = 16;

class ContractionRule {
 public:
  ContractionRule(const RuleContext& context, const std::string& anchor)
      : context_(context),
        s_(context.s),
        block_(s_.block(anchor)),
        match_(*match_contraction(block_)),
        summed_(by_falling_stride(vars_of(axes_of(block_, IterKind::reduction)), match_.data)),
        lanes_(std::min<int64_t>(context.lanes(block_), ceil_power(count({match_.column})))),
        tile_(choose_register_tile(context, count(match_.rows),
                                   heddle::ceil_div(count({match_.column}), lanes_), max_tile_rows)),
        is_prepacked_(pack_constant_weights()) {
    for (const Var& var : match_.batch) (is_interleaved(var) ? groups_ : batch_).push_back(var);
  }

  std::vector<std::string> apply(const std::string& follower) {
    const std::vector<Loop> batch = loops_of(s_, block_.name, batch_);
    const std::vector<Loop> groups = loops_of(s_, block_.name, groups_);
    std::vector<Loop> rows = loops_of(s_, block_.name, match_.rows);
    std::vector<Loop> sum = loops_of(s_, block_.name, summed_);
    Loop columns = loop_of(s_, block_.name, match_.column);
    if (rows.empty()) {
      const auto [once, all] = s_.split(columns, count({match_.column}));
      rows = {once};
      columns = all;
    }
    s_.reorder(concatenate(batch, groups, rows, {columns}, sum));

    const auto [all_tiles, row] = s_.split(s_.fuse(rows), tile_.rows);
    const auto [blocks, tiles] =
        s_.split_evenly(all_tiles, choose_near(s_, "block_tiles", most_tiles_per_block(), tile_count()));
    const auto [all_panels, in_panel] = s_.split(columns, panel_width());
    const auto [strips, panels] = s_.split(all_panels, panels_per_strip());
    const auto [vector, lane] = s_.split(in_panel, lanes_);
    const Loop last_rolled = unroll_innermost(sum);
    const bool keeps_strip = panels_per_strip() < panel_count() && s_.extent(blocks).as_int() != 1 &&
                             s_.choose_flag("strips_outermost", false);
    const std::vector<Loop> tasks = keeps_strip ? concatenate(batch, groups, {strips, blocks})
                                                : concatenate(batch, {blocks}, groups, {strips});
    s_.reorder(concatenate(tasks, {tiles, panels}, sum, {row, vector, lane}));
    s_.unroll(row);
    s_.unroll(vector);
    s_.vectorize(lane);
    for (const Loop& loop : {blocks, strips, tiles, panels}) s_.partition(loop);

    s_.reverse_compute_at(follower, panels);
    make_tiles_dense();
    if (context_.is_worth_threads({block_.name})) {
      for (const Loop& loop : tasks) s_.parallel(loop);
    }
    prefetch_streams(follower, tiles, panels, last_rolled);
    if (!is_prepacked_) return pack_weights_at(tasks.back());
    // A strip that is fetched ahead must still be in the cache when its turn comes.
    if (panels_per_strip() < panel_count() &&
        s_.choose_flag("prefetch", panel_bytes() <= context_.target.l2_bytes))
      s_.prefetch(match_.weights->buffer.name(), strips, last_rolled);
    return {};
  }

 private:
  Shape extents(const std::vector<Var>& iterators) const {
    return map_to_vector(
        iterators, [&](const Var& var) { return std::ranges::find(block_.iters, var, &Iter::var)->extent; });
  }

  int64_t count(const std::vector<Var>& iterators) const { return typical_size(extents(iterators)); }
  int64_t bytes(int64_t elements) const {
    return elements * static_cast<int64_t>(size_of(match_.data->dtype));
  }
  int64_t panel_width() const { return tile_.vectors * lanes_; }
  int64_t tile_count() const { return heddle::ceil_div(count(match_.rows), tile_.rows); }
  int64_t panel_count() const { return heddle::ceil_div(count({match_.column}), panel_width()); }
  int64_t panel_bytes() const { return bytes(panel_width() * count(summed_)); }

  /// Whether a batch iterator's data lies side by side within each row, as the groups of a convolution do.
  bool is_interleaved(const Var& var) const {
    return is_prepacked_ && !match_.rows.empty() &&
           first_step(match_.data, var) < first_step(match_.data, match_.rows.back());
  }

  /// Every tile of rows visits a strip of panels in turn. Wide strips are cheaper to pack, as long as they
  /// stay in cache; packed weights stream best one panel at a time.
  int64_t panels_per_strip() const {
    if (is_prepacked_) return choose_near(s_, "strip_panels", 1, panel_count());
    const int64_t cached = context_.target.l2_bytes / 4 / panel_bytes();
    const int64_t most = std::max<int64_t>(1, std::min(cached, count(batch_) * panel_count() / enough_tasks));
    return choose_near(s_, "strip_panels", even_part(panel_count(), most), panel_count());
  }

  /// Every strip visits a block of rows in turn, so the block should stay in cache meanwhile.
  int64_t most_tiles_per_block() const {
    const Target& target = context_.target;
    const int64_t tiles = tile_count();
    const int64_t other_tasks = count(match_.batch) * heddle::ceil_div(panel_count(), panels_per_strip());
    const int64_t for_threads = tiles * other_tasks / enough_tasks;
    // Each block packs the weights again.
    if (!is_prepacked_) return std::max(for_threads, tiles_per_packing);

    const int64_t rows = count(match_.rows) * count(groups_);
    const int64_t data_bytes =
        bytes(std::min(typical_size(match_.data->buffer.shape()) / count(batch_), rows * count(summed_)));
    int64_t for_cache = tiles;
    if (panel_bytes() * panel_count() * count(groups_) <= target.l2_bytes / 2) {
      // The weights stay cached, so data and results can pass through once, in order.
      for_cache =
          std::max<int64_t>(tiles * target.l1_bytes / (data_bytes + bytes(rows * count({match_.column}))), 2);
    } else if (data_bytes > target.l2_bytes) {
      // Rows that only may be too many are cut once they are.
      const int64_t room = constant_sizes(extents(match_.rows)) ? target.l2_bytes / 2 : target.l2_bytes;
      for_cache = std::max(tiles * room / data_bytes, tiles_per_packing);
    }
    return std::clamp<int64_t>(for_threads, 1, for_cache);
  }

  /// Tiles walk through several rows at once, which the processor's own prefetcher follows badly.
  void prefetch_streams(const std::string& follower, const Loop& tiles, const Loop& panels, const Loop& sum) {
    const auto is_stream = [&](const Buffer& buffer) {
      return bytes(typical_size(buffer.shape())) > context_.target.l2_bytes / 2 &&
             !context_.is_constant(buffer) && !contains(s_.func().temporaries, buffer);
    };
    const Buffer& data = match_.data->buffer;
    const bool has_dense_rows =
        !match_.rows.empty() && first_step(match_.data, match_.rows.back()) == count(summed_);
    if (is_stream(data) && has_dense_rows && s_.choose_flag("prefetch_data", true))
      s_.prefetch(data.name(), tiles, sum);
    const Block& last = s_.block(follower);
    for (const Buffer& buffer : concatenate(read_buffers(last), written_buffers(last))) {
      if (is_stream(buffer) && s_.choose_flag("prefetch_results", true))
        s_.prefetch_for(follower, buffer.name(), panels);
    }
  }

  /// Returns the innermost loop of the sum that stays a loop.
  Loop unroll_innermost(std::vector<Loop>& sum) {
    std::ranges::stable_partition(sum, [&](const Loop& loop) { return s_.extent(loop).as_int() == 1; });
    const int64_t extent = s_.extent(sum.back()).as_int().value_or(1);
    const int64_t sum_unrolling = choose_sum_unrolling(s_, tile_);
    int64_t factor = extent < 2 * sum_unrolling ? extent : sum_unrolling;
    while (extent % factor != 0) --factor;
    const auto [rolled, unrolled] = s_.split(sum.back(), factor);
    s_.unroll(unrolled);
    sum.back() = rolled;
    sum.push_back(unrolled);
    return rolled;
  }

  /// Indexes the sums by fused row, so that a tile of them is a small box which fits in registers.
  void make_tiles_dense() {
    const Expr target = s_.block(block_.name).assignments[0].target;
    s_.transform_layout(
        target->buffer.name(), make_index_map(target->buffer.rank(), [&](const Indices& i) {
          const Indices dense =
              concatenate(match_.batch, {flatten_indices(match_.rows, extents(match_.rows)), match_.column});
          return substitute(dense, pair_up(target->operands, i));
        }));
  }

  /// Stores constant weights in the order that the loops read them, if each is read at one step of the sum.
  bool pack_constant_weights() {
    const Buffer& weights = match_.weights->buffer;
    if (!context_.is_constant(weights) || weights == match_.data->buffer ||
        !s_.layout_of(weights.name()).empty())
      return false;
    std::vector<Axis> axes = axes_of(block_);
    for (Axis& axis : axes) {
      if (!uses(match_.weights, axis.var)) axis.extent = 1;
    }
    IndexMap by_iterator = make_index_map(weights.rank(), std::identity());
    const auto step = invert(axes, match_.weights->operands, weights.shape(), by_iterator.from);
    if (!step || step->exists.as_int() != 1) return false;
    const Indices iterators = concatenate(match_.batch, summed_, {match_.column});
    by_iterator.to = substitute(iterators, pair_up(vars_of(axes), step->values));
    s_.transform_layout(weights.name(), by_iterator);

    cut_into_panels(weights.name(), iterators.size(), match_.batch.size());
    return true;
  }

  /// Blocks the last axis, and puts the panels after the first `outer_axes`.
  void cut_into_panels(const std::string& buffer, size_t rank, size_t outer_axes) {
    s_.transform_layout(buffer, make_index_map(static_cast<int>(rank), [&](Indices i) {
                          i.insert(i.begin() + outer_axes, floor_div(i.back(), panel_width()));
                          i.back() = floor_mod(i.back(), panel_width());
                          return i;
                        }));
  }

  std::vector<std::string> pack_weights_at(const Loop& strips) {
    const bool is_read_once =
        count(match_.rows) <= tile_.rows && first_step(match_.weights, match_.column) == 1;
    if (is_read_once || match_.weights->buffer == match_.data->buffer) return {};
    const auto producer = writer_of(s_, match_.weights->buffer);
    const bool producer_can_pack = producer && !s_.block(*producer).combiner &&
                                   !writes_output(s_, s_.block(*producer)) &&
                                   readers_of(s_, *producer).size() == 1;
    const std::string packer =
        producer_can_pack ? *producer : s_.cache_read(block_.name, match_.weights->buffer.name());
    s_.compute_at(packer, strips);

    const Expr weights = match_contraction(s_.block(block_.name))->weights;
    const std::vector<Var> loop_order = concatenate(summed_, {match_.column});
    const auto innermost_user = [&](int axis) {
      const auto user = std::find_if(loop_order.rbegin(), loop_order.rend(),
                                     [&](const Var& var) { return uses(weights->operands[axis], var); });
      return loop_order.rend() - user;
    };
    std::vector<int> order(weights->buffer.rank());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, {}, innermost_user);
    s_.transform_layout(weights->buffer.name(), permutation_map(order));
    if (weights->operands[order.back()] == match_.column)
      cut_into_panels(weights->buffer.name(), order.size(), 0);
    vectorize_alone(context_, packer);
    return {packer};
  }

  const RuleContext& context_;
  Schedule& s_;
  const Block block_;
  const Contraction match_;
  const std::vector<Var> summed_;  ///< In loop order.
  const int64_t lanes_;
  const RegisterTile tile_;
  const bool is_prepacked_;
  std::vector<Var> batch_;   ///< Outside the blocks of rows.
  std::vector<Var> groups_;  ///< Inside them.
};

}  // namespace

std::vector<std::string> schedule_contraction(const RuleContext& context, const std::string& anchor,
                                              const std::string& follower) {
  return ContractionRule(context, anchor).apply(follower);
}

}  // namespace heddle::topi
