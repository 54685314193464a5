#pragma once

#include "support/names.h"
#include "tir/autodiff/accesses.h"
#include "tir/rewrite.h"

namespace heddle::tir {

/// Keeps for the reverse sweep what it cannot recompute: whatever reads an element that is overwritten or
/// freed before the forward sweep ends. Each kept value has a buffer with an element for each iteration of
/// the loops around it.
class Tape {
 public:
  Tape(const Accesses& accesses, NameSupply& names) : accesses_(accesses), names_(names) {}

  /// Call this before recording the statements inside. A scalar that is set once, from what stays, is
  /// recomputed rather than kept.
  void enter(const Allocate& allocate);

  /// Rewrites `reverse`, the reverse of a store or an atomic, to read the tape where it must. Returns the
  /// statements that write the tape, which go just before `primal`.
  Body record(const Stmt& primal, Body& reverse);
  /// The same for the extent of a loop or the condition of a branch.
  Body record(const Stmt& primal, Expr& control);

  const std::vector<Buffer>& buffers() const { return buffers_; }

 private:
  std::vector<Expr> lost_reads(const Stmt& primal) const;
  Expr add_slot(const Expr& value, const std::vector<const For*>& loops);

  const Accesses& accesses_;
  NameSupply& names_;
  std::vector<Buffer> buffers_;
  Substitution formulas_;  ///< Of the scalars that are recomputed.
};

}  // namespace heddle::tir
