#pragma once

#include "topi/rules/stages.h"

/// The parts of the GPU rule. Each first reindexes its blocks to a fixed number of axes, whatever the
/// operator's rank.
namespace heddle::topi {

inline constexpr int64_t banks = 32;
inline constexpr int64_t threads_per_block = 256;
inline constexpr int64_t elements_in_registers = 16;
/// More would leave a thread too few registers.
inline constexpr int64_t max_threads_per_row = 512;
inline constexpr int64_t longest_row_in_registers = max_threads_per_row * elements_in_registers;

/// `threads_per_block`, unless the tuner has found better.
int64_t choose_threads_per_block(Schedule& s);
/// The size that tiles and groups of threads are chosen for. Any other in the extent's range works too.
int64_t planned_size(const tir::Expr& extent);
/// Reindexes a block with one iterator for each group of its present ones.
void regroup(Schedule& s, const std::string& block, const std::vector<std::vector<tir::Var>>& groups);
/// Shares out nested loops among the threads, which neighbour each other along the last, and returns the loop
/// over each one's turns.
Loop share_out(Schedule& s, const std::vector<Loop>& loops, int64_t threads);
/// The block's spatial iterators other than `taken`.
std::vector<tir::Var> other_iterators(const tir::Block& block, const std::vector<tir::Var>& taken);
/// The block's spatial iterator that is innermost among those longer than one.
std::optional<tir::Var> last_long_iterator(const tir::Block& block);
/// The loads of the largest buffers that a block reads.
std::vector<tir::Expr> main_loads(const tir::Block& block);
/// How many elements of the narrowest parameter that the blocks touch make the widest access.
int64_t access_lanes(const RuleContext& context, const std::vector<std::string>& blocks);

/// Has all the threads of a block fill a tile `[batch, row, column]` in shared memory, once in each iteration
/// of `at`. If its source is contiguous down the rows, threads run that way, and `padding` after each row
/// keeps them on different banks. Otherwise each moves up to `most_lanes` neighbours at once.
void fill_tile(Schedule& s, const std::string& stage, const Loop& at, int64_t threads, int64_t columns,
               int64_t padding, int64_t most_lanes = 1);
/// Schedules a stage that reads along one axis and writes along another, if it is one.
bool schedule_gpu_transpose(const RuleContext& context, const std::string& block);
/// Schedules `last` with the reductions along its rows, if it has any, and returns them.
std::vector<std::string> schedule_gpu_rows(const RuleContext& context, const std::string& last,
                                           const std::vector<std::string>& unplaced);

}  // namespace heddle::topi
