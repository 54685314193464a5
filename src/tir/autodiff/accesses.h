#pragma once

#include <unordered_map>
#include <unordered_set>

#include "tir/stmt.h"

namespace heddle::tir {

/// How many targets in `body` are elements of `buffer`.
size_t count_writes(const Body& body, const Buffer& buffer);

/// Where a statement stands in a procedure.
struct StmtSite {
  std::vector<const For*> loops;
  std::vector<size_t> phases;      ///< For each loop, how many barriers every iteration has surely passed.
  std::vector<size_t> stretches;   ///< For each loop, which stretch of code between two barriers this is in.
  std::vector<Expr> conditions;    ///< That hold there, and read no memory.
  size_t position = 0;             ///< In the text.
  const Atomic* atomic = nullptr;  ///< If it is one.
};

/// Which accesses of a procedure may touch one element, and in what order. Each answer is yes unless the
/// indices prove otherwise. The function must outlive this.
class Accesses {
 public:
  explicit Accesses(const Func& func);

  const StmtSite& site_of(const Stmt& stmt) const { return sites_.at(&stmt); }

  /// Whether the element that `stmt` reads may hold something else, or be gone, when the function ends.
  bool may_change_after(const Stmt& stmt, const Expr& load) const;
  /// Whether the element that `stmt` writes may have been given a value before.
  bool may_be_set_before(const Stmt& stmt, const Expr& target) const;
  /// Whether two elements that one run of `stmt` names may be the same.
  bool may_alias(const Stmt& stmt, const Expr& a, const Expr& b) const;
  /// A loop in which another iteration may read that element at the same time, or null.
  const For* loop_sharing_read(const Stmt& stmt, const Expr& load) const;
  /// The same for writes, atomic or not.
  const For* loop_sharing_write(const Stmt& stmt, const Expr& target) const;
  /// A loop whose iterations may pass an element of the buffer on, by a release and an acquire, or null.
  const For* loop_handing_over(const Buffer& buffer) const;

 private:
  struct Use {
    const StmtSite* site;
    Expr element;
    bool operator==(const Use&) const = default;
  };

  struct BufferUses {
    std::vector<Use> reads;
    std::vector<Use> writes;
    std::optional<size_t> allocation_depth;  ///< How many loops are around its Allocate.
  };

  void collect(const Body& body, StmtSite& site, size_t branch_depth);
  void collect_inside(const Stmt& stmt, StmtSite& site, size_t branch_depth);
  void join_stretches(const StmtSite& start, const StmtSite& end);
  bool may_run_at_once(const StmtSite& a, const StmtSite& b, size_t depth) const;
  Use use_at(const Stmt& stmt, const Expr& element) const { return {&site_of(stmt), element}; }
  std::vector<size_t> depths_around(const Use& a, const Use& b) const;
  bool may_meet(const Use& first, const Use& second, size_t depth, bool is_later) const;
  bool may_share(const Use& a, const Use& b, size_t depth) const;
  bool may_follow(const Use& first, const Use& second) const;
  bool may_follow_from_another_iteration(const Use& first, const Use& second) const;
  bool may_synchronize(const StmtSite& first, const StmtSite& second, size_t depth) const;
  const For* loop_sharing(const Use& use, const std::vector<Use>& others) const;

  std::unordered_map<const Stmt*, StmtSite> sites_;
  std::unordered_map<Buffer, BufferUses> uses_;
  std::vector<size_t> earlier_stretch_{0};  ///< By stretch: one that no barrier parts it from, or itself.
  std::vector<const StmtSite*> atomics_;
  std::vector<Buffer> inputs_;
  std::unordered_set<Buffer> written_;
};

}  // namespace heddle::tir
