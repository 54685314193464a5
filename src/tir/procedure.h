#pragma once

#include <functional>

#include "support/names.h"
#include "tir/stmt.h"

/// Tools for kernels that are written by hand, or derived from those.
namespace heddle::tir {

/// The same function in scalar loops, branches, stores, allocations, atomics and barriers. Blocks become
/// stores, hints are dropped, and outermost allocations become temporaries. Throws on vectors and shuffles.
Func to_procedure(Func func);

/// Gives each output that is updated in place a buffer of its own, which starts as a copy of the input.
Func with_separate_outputs(Func func);

/// Removes the statements that no output depends on, and the buffers that only they use.
void remove_dead_writes(Func& func);

/// The elements that `stmt` itself writes.
std::vector<Expr> targets_of(const Stmt& stmt);
/// The elements that it reads, other than an atomic's target.
std::vector<Expr> reads_of(const Stmt& stmt);

/// A nest of loops of that kind, which sets each element of `buffer`.
Stmt fill(const Buffer& buffer, LoopKind kind, const std::function<Expr(const Indices&)>& element);
Stmt fill_with_zeros(const Buffer& buffer, LoopKind kind = LoopKind::parallel);
/// The kind of loop that suits a fill inside `loops`: parallel only where threads are idle.
LoopKind kind_for_fill(std::span<const For* const> loops);

/// A supply that avoids the names of the function's buffers.
NameSupply names_beside(const Func& func);

}  // namespace heddle::tir
