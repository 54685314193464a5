#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "topi/rules/gpu_stages.h"

/// Products on a GPU: the rule for plain threads, and what it shares with the one for matrix units.
namespace heddle::topi {

/// The iterators of a contraction's sum. A convolution takes its channels last if they are a multiple of
/// `run`, so that all the terms of such a run share a tap, and so an address and a guard.
std::vector<tir::Var> depth_order(const RuleContext& context, const tir::Block& block, int64_t run);
/// The operands of a contraction that may be stored in another order.
std::vector<tir::Expr> packable_operands(const RuleContext& context, const tir::Block& block);
enum class DepthPlace : uint8_t { first, last };
/// Stores a constant operand with the iterators of the sum together, in the order of `depth`.
void pack_operand(Schedule& s, const tir::Expr& operand, const std::vector<tir::Var>& depth,
                  DepthPlace place);

/// Rewrites a contraction as `result[b, u, v] += left[b, k, u] * right[b, k, v]`, over copies of its
/// operands. `depth` is the iterators of its sum, in the order that `k` is to take them.
void make_matmul(Schedule& s, const std::string& block, const std::vector<tir::Var>& depth);

/// How a sum may be shared among blocks.
struct SumSharing {
  int64_t shortest_part = 0;
  int64_t deepest_step = 0;  ///< Each part is a whole number of these.
};
/// With too few tiles to occupy the card, parts of such a block's sum go to blocks of their own. A second
/// launch adds them up in order, so the result is the same on every run.
void split_long_sum(const RuleContext& context, const std::string& block, const SumSharing& sharing);
/// Lets zeros fill the operands' copies up to a whole number of tiles along one of its loops.
void pad_to_tile(Schedule& s, const Loop& loop, int64_t tile);

/// `make_matmul` for a product that has no matrix unit. It also packs constant operands, and splits a long
/// sum for a small result.
void make_thread_product(const RuleContext& context, const std::string& block);
/// Schedules the result in tiles, and returns the blocks that now live in its loops, other than `follower`.
std::vector<std::string> schedule_thread_product(const RuleContext& context, const std::string& anchor,
                                                 const std::string& follower);

/// The size that some iterators of a block are planned to have together.
int64_t planned_count(const tir::Block& block, const std::vector<tir::Var>& iterators);
int64_t power_of_two_within(int64_t size, int64_t least, int64_t most);
/// Lets the tuner take any power of two from `least` to `most`.
int64_t choose_power_of_two(Schedule& s, const std::string& name, int64_t usual, int64_t least, int64_t most);
/// The most elements, a power of two up to `most`, by which `access` moves along `var` in aligned runs.
int64_t aligned_lanes(const tir::Expr& access, const std::vector<tir::Axis>& axes, const tir::Var& var,
                      int64_t most);

}  // namespace heddle::topi
