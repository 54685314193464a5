#pragma once

#include <array>
#include <map>

#include "schedule/parameters.h"
#include "schedule/trace.h"
#include "support/names.h"
#include "tir/index_map.h"
#include "tir/matrix_instructions.h"
#include "tir/stmt.h"

namespace heddle::schedule {

/// A loop, by its name, which is unique in the schedule.
struct Loop {
  std::string name;
  bool operator==(const Loop&) const = default;
};

/// Rewrites a function's loops one checked step at a time. A step keeps the results, up to the order of a
/// reduction, or throws an Error with the reason and changes nothing. Blocks and buffers go by name.
///
/// Every step preserves one invariant, from which legality follows: in each iteration of the innermost loop
/// that a producer and a consumer share, the producer finishes all that the consumer reads in that iteration.
class Schedule {
 public:
  /// `func` must be unscheduled: one plain nest for each block, as `make_func` builds them. A procedure is
  /// taken as it is written, and no step applies to it.
  explicit Schedule(tir::Func func);

  const tir::Func& func() const { return procedure_ ? *procedure_ : func_; }
  const Trace& trace() const { return trace_; }
  /// Applies recorded steps. If one is refused, none is applied.
  void replay(const Trace& trace);

  const tir::Block& block(const std::string& name) const;
  /// The loops around a block, outermost first.
  std::vector<Loop> loops(const std::string& block) const;
  tir::Expr extent(const Loop& loop) const;
  /// What `transform_layout` did to a buffer. Callers must store an input or output that way.
  tir::Layout layout_of(const std::string& buffer) const;

  // Leaving decisions to the tuner.

  /// Declares a tunable parameter where it is used, and returns its value: the default, unless `set_choices`
  /// named one of the candidates. Both may depend on earlier parameters. Asking the same again gives the same
  /// answer; the same name with another default or other candidates is a new parameter, "name.2".
  int64_t choose(const std::string& name, int64_t default_value, std::vector<int64_t> candidates);
  bool choose_flag(const std::string& name, bool default_value) {
    return choose(name, default_value ? 1 : 0, {0, 1}) != 0;
  }
  void set_choices(Choices choices) { choices_ = std::move(choices); }
  /// What `choose` has been asked, in order.
  const std::vector<Parameter>& parameters() const { return parameters_; }

  // Shaping loops.

  /// `for i in n` becomes `for outer in ceil(n / factor) { for inner in factor }`. A ragged tail is guarded.
  std::array<Loop, 2> split(const Loop& loop, int64_t factor);
  /// Splits into the fewest parts of at most `limit`, which are as equal as they can be whatever the extent
  /// turns out to be.
  std::array<Loop, 2> split_evenly(const Loop& loop, int64_t limit);
  /// Joins directly nested loops into one.
  Loop fuse(const std::vector<Loop>& loops);
  /// Puts loops of one nest in this order, outermost first. Loops between them stay where they are.
  void reorder(const std::vector<Loop>& loops);
  /// Splits two loops and gives {outer a, outer b, inner a, inner b}, in that order.
  std::array<Loop, 4> tile(const Loop& a, const Loop& b, int64_t a_factor, int64_t b_factor);

  /// Gives a block other iterators, and new loops: `map` takes the old ones to the new. It must be one to one
  /// and onto, with the spatial results first. A temporary result is stored by the new iterators.
  void reindex(const std::string& block, const tir::IndexMap& map);

  // Choosing how a loop runs.

  /// Shares the iterations among threads. Directly nested parallel loops are shared as one.
  void parallel(const Loop& loop);
  /// Runs the iterations as the `blocks`, `thread_y` or `thread_x` of a GPU, which nest in that order. A
  /// reduction over `thread_x` exchanges values among the threads, and a sum over `blocks` adds atomically.
  void bind(const Loop& loop, tir::LoopKind kind);
  /// Runs an innermost loop as the lanes of one vector.
  void vectorize(const Loop& loop);
  void unroll(const Loop& loop);
  /// Gives the iterations that no tail or padding guard touches a body without those guards.
  void partition(const Loop& loop);
  /// While one iteration of `ahead` runs, fetches the part of `input` that the next one reads, a little in
  /// each iteration of the inner loop `spread`.
  void prefetch(const std::string& input, const Loop& ahead, const Loop& spread);
  /// As each iteration of `loop` starts, fetches the part of an input or output that `block` touches in it.
  void prefetch_for(const std::string& block, const std::string& buffer, const Loop& loop);
  /// On a GPU, fills the windows of `loop` up to `stages - 1` iterations ahead, with one barrier in each. A
  /// window is a temporary in shared memory that each iteration computes from the kernel's inputs alone. One
  /// that is a copy of aligned runs, or zeros, takes `stages` times the space, and is filled in the
  /// background where the target can do that. Any other takes twice the space, and passes through registers.
  void pipeline(const Loop& loop, int64_t stages);

  // Using a GPU's warps and matrix units.

  /// Runs iteration `i` in every thread whose index has the digit `thread // stride % extent == i`. Such
  /// loops nest, in any order. A reduction over one exchanges values among those lanes of a warp.
  void bind_digit(const Loop& loop, int64_t stride);
  /// Splits a loop into {rounds, lanes, run}, binds the lanes and unrolls the rest. Blocks that are
  /// distributed alike pass their results on in registers.
  std::array<Loop, 3> distribute(const Loop& loop, const tir::Distribution& distribution);
  /// Runs `loop` and the two inside it, over the rows, columns and depth of a warp's tile of a product, as a
  /// matrix instruction. The depth goes outermost, and the others are distributed as the instruction's
  /// result.
  void tensorize(const Loop& loop, const std::string& instruction);

  // Placing blocks.

  /// Moves a producer into a loop of its consumers, where it computes just what one iteration reads.
  void compute_at(const std::string& block, const Loop& loop);
  /// Moves a consumer into a loop of its producer, where it handles just what one iteration finishes.
  void reverse_compute_at(const std::string& block, const Loop& loop);
  /// Replaces each read of a block's result with its formula.
  void compute_inline(const std::string& block);
  /// Merges a block into the producer that only it reads.
  void reverse_compute_inline(const std::string& block);

  // Changing storage.

  /// Has `block` read a copy of `buffer`. Returns the name of the copying block, and of the copy.
  std::string cache_read(const std::string& block, const std::string& buffer);
  /// Has the `operand`th load of `block` read a copy that is indexed by some of the block's iterators, given
  /// by position. That turns a convolution's windows into a matrix. Returns the name of the copying block,
  /// and of the copy.
  std::string cache_operand(const std::string& block, size_t operand, const std::vector<size_t>& iterators);
  /// Has `block` write to a temporary. Returns the name of the block that copies it out.
  std::string cache_write(const std::string& block);
  /// Stores a buffer's elements where `layout` says.
  void transform_layout(const std::string& buffer, const tir::IndexMap& layout);
  /// Grows a loop to a multiple, so that it splits with no tail. What it indexes is first copied with zeros
  /// added. Returns the names of the copying blocks.
  std::vector<std::string> pad(const Loop& loop, int64_t multiple);
  /// Grows a spatial loop of a temporary to a multiple, with no copies. The new elements are computed like
  /// the others, from the last that there are, and nothing reads them. Grow producers first.
  void grow(const Loop& loop, int64_t multiple);

  // Restructuring reductions.

  /// Keeps a partial result for each iteration of a reduction loop, which makes that loop spatial. Returns
  /// the name of the block that computes them; the original block then merges them.
  std::string rfactor(const Loop& loop);
  /// Moves a reduction's initialisation to a block of its own, just before `loop`. Returns its name.
  std::string decompose_reduction(const std::string& block, const Loop& loop);
  /// Has a decomposed reduction start afresh in a temporary just before `loop`, so that a tile of it can stay
  /// in registers. Returns the name of the block that merges that into the result after the loop.
  std::string cache_partial(const std::string& block, const Loop& loop);
  /// Takes a softmax and the sums that it weighs in one pass, a `tile` at a time, and returns the loop of
  /// tiles. `peak` is the greatest of each row of some `x`, only `exp(x - peak)` reads it, and only sums read
  /// that; all are neighbours in one loop. The peak becomes a running one, and the sums fade as it grows. A
  /// ragged tail is padded in copies. Tiles in which a guard makes all of `x` minus infinity are passed over,
  /// so a NaN or an infinity that only their weights of 0 would have met does not reach the sums.
  Loop roll(const std::string& peak, int64_t tile);

 private:
  /// A nest of new loops around `block`, as `make_func` would build it.
  tir::Stmt new_nest(tir::Block block);
  tir::Buffer new_temporary(const std::string& name, DType dtype, const tir::Shape& shape);
  /// A nest that copies `source` into a new temporary of `shape`, padded with `fill`.
  tir::Stmt padded_copy(const tir::Buffer& source, const std::string& suffix, const tir::Shape& shape,
                        const tir::Expr& fill);
  /// Adds a block before top-level nest `position` that copies `source` into a temporary of `shape`, padded
  /// with zeros.
  tir::Buffer insert_copy(const tir::Buffer& source, const std::string& suffix, const tir::Shape& shape,
                          size_t position);

  tir::Func func_;  ///< Empty for a procedure, so that no step finds anything to change.
  std::optional<tir::Func> procedure_;
  Trace trace_;
  Choices choices_;
  std::vector<Parameter> parameters_;
  NameSupply loop_names_;
  NameSupply stage_names_;  ///< Of blocks and buffers.
  std::map<std::string, tir::Layout> layouts_;
};

}  // namespace heddle::schedule
