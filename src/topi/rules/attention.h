#pragma once

#include <optional>
#include <string>
#include <vector>

#include "topi/rules/stages.h"

/// The rules for a `softmax_product`. Every target runs the same loops:
///
///     for batch, block of rows
///       queries
///       for tile of keys
///         keys, values, products, scores, and the stages of `roll`
///       ratio, follower
namespace heddle::topi {

/// The blocks, by name. Their iterators are the batch's, then those given here.
struct AttentionStages {
  std::string queries;   ///< row, depth
  std::string keys;      ///< key, depth
  std::string values;    ///< key, column
  std::string products;  ///< row, key, depth
  std::string scores;    ///< row, key
  std::string peak;      ///< row, key
  std::string exps;      ///< row, key
  std::string total;     ///< row, key
  std::string weights;   ///< row, key
  std::string sums;      ///< row, column, key
  std::string ratio;     ///< row, column
};
std::optional<AttentionStages> match_attention(const Schedule& s);

struct AttentionSizes {
  AttentionSizes(const Schedule& s, const AttentionStages& stages);

  tir::Shape batch;
  tir::Expr rows;
  tir::Expr keys;
  int64_t depth = 0;
  int64_t width = 0;
  bool hides_keys = false;  ///< Whether a guard lets `roll` pass over some tiles.
};

struct AttentionTile {
  int64_t rows = 1;
  int64_t keys = 1;
  /// What the rows, the depth and the width are padded to multiples of.
  int64_t row_unit = 1;
  int64_t depth_unit = 1;
  int64_t width_unit = 1;
};

struct AttentionNest {
  AttentionStages stages;   ///< As they are named once padded. The weights are inlined.
  std::vector<Loop> tasks;  ///< Over the batch and the blocks of rows.
  Loop steps;               ///< Over the tiles of keys.
  std::optional<std::string> follower;

  /// The blocks that are in these loops by now.
  std::vector<std::string> blocks(const Schedule& s) const;
};
/// Inlines the function's other stages, and builds those loops. Leaves the products, their operands and the
/// follower to be placed.
AttentionNest roll_attention(const RuleContext& context, AttentionStages stages, const AttentionTile& tile);

/// The innermost `count` loops around a block.
std::vector<Loop> inner_loops(const Schedule& s, const std::string& block, size_t count);

/// These return the blocks that they have scheduled.
std::vector<std::string> schedule_attention(const RuleContext& context, const AttentionStages& stages);
std::vector<std::string> schedule_gpu_attention(const RuleContext& context, const AttentionStages& stages);

}  // namespace heddle::topi
