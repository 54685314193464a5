#pragma once

#include <optional>
#include <span>
#include <vector>

#include "support/target.h"
#include "tir/stmt.h"

/// What a GPU thread's loads can be taken out of their formulas, and how wide its accesses can be.
namespace heddle::schedule {

/// A load that can be made ahead of the formula that holds it, as `early()`, which then stands for `part`.
struct GuardedLoad {
  tir::Expr part;  ///< The load, with any `if_then_else` around it that only chooses between it and zero.
  tir::Expr load;
  tir::Expr guard;

  tir::Expr early() const;
};

/// Leaves out the loads that are made under a condition on data.
std::vector<GuardedLoad> guarded_loads(std::span<const tir::Expr> values);
/// The load, if `value` is nothing but one.
std::optional<GuardedLoad> as_copy(const tir::Expr& value);

/// The most neighbouring iterations of `lanes`, up to a vector, in which each access is one aligned run of
/// memory and `guard` is the same. It is 0 if they would not fill 4 bytes.
int64_t widest_access(const std::vector<tir::Expr>& accesses, const tir::Expr& guard, const tir::Axis& lanes,
                      const Target& target);
/// What `expr` is in the first of each `width` iterations that `widest_access` has found, where `run` counts
/// those.
tir::Expr at_start_of_run(const tir::Expr& expr, const tir::Axis& lanes, const tir::Expr& run, int64_t width);

}  // namespace heddle::schedule
