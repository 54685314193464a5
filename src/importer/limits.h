#pragma once

#include <cstddef>
#include <cstdint>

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

}  // namespace heddle::importer
