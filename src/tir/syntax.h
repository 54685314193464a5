#pragma once

#include <array>

#include "tir/stmt.h"

/// The words and symbols that the printer and the parser share.
namespace heddle::tir::syntax {

struct Infix {
  Op op;
  std::string_view symbol;
  int precedence;
};

inline constexpr auto infixes = std::to_array<Infix>({
    {Op::bit_or, "||", 1},
    {Op::bit_and, "&&", 2},
    {Op::eq, "==", 3},
    {Op::ne, "!=", 3},
    {Op::lt, "<", 3},
    {Op::le, "<=", 3},
    {Op::add, "+", 4},
    {Op::sub, "-", 4},
    {Op::mul, "*", 5},
    {Op::div, "/", 5},
    {Op::floor_div, "//", 5},
    {Op::floor_mod, "%", 5},
});

/// By LoopKind and IterKind.
inline constexpr auto loop_kinds = std::to_array<std::string_view>(
    {"serial", "parallel", "vectorized", "unrolled", "blocks", "thread_y", "thread_x", "thread_digit"});
inline constexpr auto iter_kinds = std::to_array<std::string_view>({"spatial", "reduce", "opaque"});

/// By AtomicOp and MemoryOrder.
inline constexpr auto atomic_ops = std::to_array<std::string_view>(
    {"atomic_add", "atomic_min", "atomic_max", "atomic_and", "atomic_or", "atomic_xor", "atomic_exchange"});
inline constexpr auto memory_orders =
    std::to_array<std::string_view>({"relaxed", "acquire", "release", "acq_rel", "seq_cst"});

inline std::string_view name_of(AtomicOp op) { return atomic_ops.at(static_cast<size_t>(op)); }

}  // namespace heddle::tir::syntax
