#pragma once

#include "topi/rules/cpu.h"
#include "topi/rules/patterns.h"

/// The parts of the default rules, and the questions that they share.
namespace heddle::topi {

using schedule::Loop;
using schedule::Schedule;

/// Rounding error grows with the number of terms that go into one accumulator.
inline constexpr int64_t longest_serial_sum = 2048;

struct RuleContext {
  Schedule& s;
  const Target& target;
  const Freedoms& freedoms;

  bool is_constant(const tir::Buffer& buffer) const;
  /// How many of a block's widest elements fit in a vector.
  int lanes(const tir::Block& block) const;
  /// Whether the block, with what shares its loops, is worth waking other threads for.
  bool is_worth_threads(const std::vector<std::string>& blocks) const;
};

/// Whether every block has independent iterations, and some work.
bool can_schedule(const Schedule& s);
/// Schedules `last` and whichever of the blocks before it belong in its loops, and returns those.
using NestRule = std::vector<std::string> (*)(const RuleContext&, const std::string& last,
                                              const std::vector<std::string>& unplaced);
/// Leaves out the blocks that are `done`.
void schedule_each_nest(const RuleContext& context, NestRule rule, const std::vector<std::string>& done = {});
/// The tiled reduction that `last` alone reads, one element for each of its own.
std::optional<std::string> anchor_of(const RuleContext& context, const tir::Block& last,
                                     const std::vector<std::string>& unplaced,
                                     bool (*is_tiled)(const RuleContext&, const tir::Block&));
/// The blocks before `last` that can compute just one row of it at a time, consumers first.
std::vector<std::string> row_producers(const Schedule& s, const std::string& last, const AxisTrace& trace,
                                       const std::vector<std::string>& unplaced);

/// Inlines each elementwise stage unless that would repeat work or slow an inner loop, or it is `kept`.
void inline_stages(const RuleContext& context, const std::vector<std::string>& kept = {});
/// Whether a reduction keeps a tile of results in registers, rather than vectorizing along its own sum.
bool is_tiled(const RuleContext& context, const tir::Block& block);
/// Splits a sum that is too long for one accumulator, or for the cache, into partial sums.
void sum_in_chunks(const RuleContext& context, const std::string& block);
/// Makes one axis of a convolution's groups and their filters, if a group's filters would not fill a vector.
/// The block is then a window like a depthwise convolution, whose lanes pick their channels by shuffles.
void join_narrow_groups(const RuleContext& context, const std::string& block);
/// Where the reader deals a contraction's columns out to neighbouring places, as a transposed convolution
/// does, puts the columns for each place side by side.
void sort_columns_by_phase(const RuleContext& context, const std::string& block);
/// Stores a buffer with the axis that `iterator` indexes last, unless that is contiguous already.
void make_innermost(Schedule& s, const tir::Expr& access, const tir::Var& iterator);
/// Stores each stage's result with the axis innermost along which the stage will be vectorized, and the
/// data of a contraction so that its sum walks through neighbouring cache lines.
void choose_layouts(const RuleContext& context);

/// Schedules `anchor` in register tiles. `follower` consumes each tile as it is finished.
/// Returns the producers that now live in its loops.
std::vector<std::string> schedule_contraction(const RuleContext& context, const std::string& anchor,
                                              const std::string& follower);
void schedule_window(const RuleContext& context, const std::string& anchor, const std::string& follower);
/// Schedules `last` row by row, and returns the producers that now live in its loops.
std::vector<std::string> schedule_rows(const RuleContext& context, const std::string& last,
                                       const std::vector<std::string>& unplaced);

/// The iterators along which an elementwise block reads and writes contiguously, when they differ.
struct Crossing {
  tir::Var read;
  tir::Var written;
};
std::optional<Crossing> crossing_of(const RuleContext& context, const tir::Block& block);
/// Returns whether the block suits that, and has been scheduled.
bool schedule_transposition(const RuleContext& context, const std::string& block);
/// Whether a follower of tiles would scatter its stores, and had better transpose in a nest of its own.
bool would_scatter(const RuleContext& context, const tir::Block& follower);

/// Vectorizes a block whose own loops are still one for each iterator.
void vectorize_alone(const RuleContext& context, const std::string& block);

/// A tunable size, which may also be a few times smaller or larger than `usual`, from 1 to `most`.
int64_t choose_near(Schedule& s, const std::string& name, int64_t usual, int64_t most);
/// The size of the fewest, most even parts of at most `limit`.
int64_t even_part(int64_t total, int64_t limit);
/// Makes loops parallel, from the outside in, until there are enough tasks to balance the threads.
void share_among_threads(Schedule& s, const std::vector<Loop>& outermost_first);

std::vector<std::string> block_names(const Schedule& s);
std::vector<std::string> readers_of(const Schedule& s, const std::string& block);
std::optional<std::string> writer_of(const Schedule& s, const tir::Buffer& buffer);
bool writes_output(const Schedule& s, const tir::Block& block);

/// The innermost loop that drives an iterator.
Loop loop_of(const Schedule& s, const std::string& block, const tir::Var& iterator);
std::vector<Loop> loops_of(const Schedule& s, const std::string& block,
                           const std::vector<tir::Var>& iterators);
/// How many elements an access moves when `var` goes from 0 to 1 and all else is 0.
int64_t first_step(const tir::Expr& access, const tir::Var& var);
/// The same, to `distance`.
int64_t step_over(const tir::Expr& access, const tir::Var& var, int64_t distance);
/// The iterators, with those that move `access` furthest first.
std::vector<tir::Var> by_falling_stride(std::vector<tir::Var> iterators, const tir::Expr& access);
/// The iterator along which the most data that cannot be repacked is contiguous.
std::optional<tir::Var> fastest_iterator(const RuleContext& context, const tir::Block& block,
                                         bool counts_targets, bool may_reduce);

}  // namespace heddle::topi
