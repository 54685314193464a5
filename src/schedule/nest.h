#pragma once

#include <functional>

#include "support/error.h"
#include "support/names.h"
#include "tir/analyzer.h"
#include "tir/region.h"

/// Finding things in a scheduled function, and the edits that several steps share.
namespace heddle::schedule {

/// Where a loop or block is. Any edit to the function's structure ends its validity.
struct Site {
  std::vector<tir::For*> loops;  ///< Those around it, outermost first.
  tir::Body* body = nullptr;     ///< The list that holds it.
  size_t position = 0;           ///< In `body`.
  size_t nest = 0;               ///< Which top-level statement it is in.

  tir::For& loop() const { return std::get<tir::For>((*body)[position]); }
  tir::Block& block() const { return std::get<tir::Block>((*body)[position]); }
  /// How many loops lie outside `loop`, if that is around this site.
  std::optional<size_t> depth_of(const tir::For& loop) const;
  /// The enclosing loops from that depth inwards.
  std::vector<tir::Axis> axes(size_t from_depth = 0) const;
  /// Where the enclosing loop at that depth is.
  Site enclosing(tir::Func& func, size_t depth) const;
  tir::Stmt& stmt() const { return (*body)[position]; }
  void insert_before(tir::Stmt stmt) const;
  void insert_after(tir::Stmt stmt) const;
};

/// These throw an error that lists the valid names.
Site find_loop(tir::Func& func, const std::string& name);
Site find_block(tir::Func& func, const std::string& name);
tir::Buffer find_buffer(const tir::Func& func, const std::string& name);

std::vector<Site> block_sites(tir::Func& func);
std::vector<Site> writers_of(tir::Func& func, const tir::Buffer& buffer);
std::vector<Site> readers_of(tir::Func& func, const std::vector<tir::Buffer>& buffers);

/// What is known inside the loop at `site`.
tir::Analyzer known_inside(const Site& site);
/// The part of `buffers`, which have one shape, that the blocks in one iteration of the loop at `site` read.
tir::Region region_read(tir::Func& func, const std::vector<tir::Buffer>& buffers, const Site& site);

/// Whether each target is indexed by the block's spatial iterators themselves, in any order.
bool writes_plainly(const tir::Block& block);
/// The depth of the block's outermost reduction loop.
std::optional<size_t> first_reduction_depth(const Site& block);

/// Copies of the non-reduction loops around a block from some depth inwards. They visit the elements that it
/// writes.
struct SpatialLoops {
  SpatialLoops(const Site& block, size_t from_depth, NameSupply& names);
  /// The copied loops around `body`.
  tir::Stmt around(tir::Stmt body) const;

  std::vector<tir::For> loops;
  /// New iterators, bound to the copies, and the original's predicate; `targets` use those iterators.
  tir::Block block;
  std::vector<tir::Expr> targets;
};

/// Redirects each access to the `place` in another buffer, which takes the old one's role in the function.
void replace_buffer(tir::Func& func, const tir::Buffer& old, const tir::Buffer& replacement,
                    const std::function<tir::Indices(const tir::Indices&)>& place);

/// Takes over the initialisation of a reduction, for its loops from `depth` inwards.
tir::Stmt initialization(const Site& block, size_t depth, const std::string& name, NameSupply& loop_names);
/// Moves the initialisation of a reduction to a new block just before its loop at `depth`.
void split_off_init(tir::Func& func, const Site& block, size_t depth, const std::string& name,
                    NameSupply& loop_names);

/// Refuses a step: "cannot <what>: <reason>".
class Refusal {
 public:
  template <class... Args>
  explicit Refusal(fmt::format_string<Args...> what, Args&&... args)
      : what_(fmt::format(what, std::forward<Args>(args)...)) {}

  template <class... Args>
  [[noreturn]] void operator()(fmt::format_string<Args...> reason, Args&&... args) const {
    fail("cannot {}: {}", what_, fmt::format(reason, std::forward<Args>(args)...));
  }

  void unless_serial(const tir::For& loop) const;
  /// Requires a loop that is no part of a tensorized nest.
  void unless_outside_instruction(const Site& loop) const;
  void unless_transparent(const tir::Block& block) const;
  void unless_only_writer(tir::Func& func, const tir::Block& block) const;
  /// Requires a block that is free to move: alone in its nest, and the only writer of its buffers.
  void unless_movable(tir::Func& func, const Site& block) const;
  /// Requires that a copy made just before top-level nest `nest` would read all of `buffer`.
  void unless_complete_before(tir::Func& func, const tir::Buffer& buffer, size_t nest) const;

 private:
  std::string what_;
};

}  // namespace heddle::schedule
