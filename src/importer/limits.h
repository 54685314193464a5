#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

#include "tir/expr.h"

/// What a model may ask for, since a tiny file could otherwise take any amount of time. docs/models.md lists
/// these.
namespace heddle::importer {

inline constexpr int most_axes = 32;
/// Of subgraphs within subgraphs, and of functions within functions.
inline constexpr size_t most_nesting = 64;
/// Once functions are inlined and loops unrolled.
inline constexpr size_t most_nodes = 1'000'000;
/// For one loop that cannot stay a loop.
inline constexpr int64_t most_unrolled_nodes = 100'000;
/// In a sequence whose items are taken one by one.
inline constexpr int64_t most_items = 100'000;
/// Of a sparse constant, which is stored dense.
inline constexpr size_t most_sparse_bytes = size_t{1} << 31;
/// In the formula for a size, over open dimensions.
inline constexpr int64_t most_formula_terms = 1'000;

/// `what` names the tensor in errors.
void require_within_limits(std::string_view what, const tir::Buffer& tensor);
void require_few_axes(std::string_view what, size_t axes);
void require_modest_formula(std::string_view what, const tir::Expr& formula);

}  // namespace heddle::importer
