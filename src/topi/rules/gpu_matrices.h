#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "tir/matrix_instructions.h"
#include "topi/rules/gpu_products.h"

/// The default rule for products on a GPU's matrix units.
namespace heddle::topi {

/// Whether the target has an instruction for a contraction, which is large enough to be worth it.
bool suits_matrix_unit(const RuleContext& context, const tir::Block& block);
/// `make_matmul` for such a block. It also packs constant operands, and splits a long sum for a small result.
void make_matrix_product(const RuleContext& context, const std::string& block);
/// Schedules the result in tiles, and returns the blocks that now live in its loops, other than `follower`.
std::vector<std::string> schedule_matrix_product(const RuleContext& context, const std::string& anchor,
                                                 const std::string& follower);

/// The columns that a thread loads together and stores turned.
inline constexpr int64_t patch_width = 4;
/// The columns that a window of such patches is wider by.
int64_t patch_padding(const tir::MatrixInstruction& instruction);

/// How the threads of a block bring an operand `[batch, depth, side]` into shared memory.
struct OperandFill {
  enum class Way : uint8_t {
    along_depth,  ///< In vectors along the depth, which is how fragments are read too.
    along_side,   ///< In vectors along the side, where fragments can be read across those.
    in_patches,   ///< Loads vectors along the side, and stores them turned.
    gathered,     ///< Neighbouring threads load neighbours along the side, and store vectors along the depth.
  };
  Way way = Way::gathered;
  int64_t lanes = 1;      ///< Of a vector.
  bool is_async = false;  ///< Whether it can do without registers.
};
/// `copy` is the operand's block, with its producers inlined.
OperandFill plan_fill(const Target& target, const tir::MatrixInstruction& instruction,
                      const tir::Block& copy);
/// Fills a window of `side` by `depth` in each iteration of `step`.
void fill_window(const RuleContext& context, const tir::MatrixInstruction& instruction,
                 const std::string& copy, const OperandFill& fill, const Loop& step, int64_t threads);
/// Whether fragments can be read from a window whose rows run along the side.
bool reads_across_rows(const Target& target, const tir::MatrixInstruction& instruction);

}  // namespace heddle::topi
