#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "tir/stmt.h"

/// The instructions with which a warp multiplies small matrices. Each is a row of data: what it means, and
/// which lane holds which element.
namespace heddle::tir {

/// How an axis is dealt out: runs of `run` elements go to `lanes` lanes in turn, whose numbers are `stride`
/// apart. So element `i` is held where `thread // stride % lanes == i // run % lanes`.
struct Distribution {
  int64_t run = 1;
  int64_t lanes = 1;
  int64_t stride = 1;

  /// The elements of one round.
  int64_t period() const { return run * lanes; }
  /// How many elements in a row go to one lane and to those next to it, which access memory together.
  int64_t neighbours() const { return stride == 1 ? period() : run; }
  bool operator==(const Distribution&) const = default;
};

/// A matrix in the registers of a warp. A lane's registers go by the round of the columns, then by that of
/// the rows, and then along the run of columns. The runs of rows are single.
struct Fragment {
  Distribution rows;
  Distribution columns;
};

struct MatrixInstruction {
  std::string name;
  /// One block, which adds to `result[m, n]` the products of `left[m, k]` and `right[n, k]`.
  Func meaning;
  int64_t m = 0;
  int64_t n = 0;
  int64_t k = 0;
  Fragment left;
  Fragment right;
  Fragment result;

  std::string intrinsic;  ///< LLVM's name for it.
  std::string ptx;        ///< Its opcode, on NVIDIA cards.
  /// The hardware takes `right` first, and so gives the transposed product, whose rows can feed the next one.
  bool swaps_operands = false;

  int64_t threads() const { return result.rows.lanes * result.columns.lanes; }
  /// The type of the left operand's elements. The right one's are as wide.
  DType operand_type() const { return meaning.inputs[0].dtype(); }
};

std::span<const MatrixInstruction> matrix_instructions();
/// Null if there is none of that name.
const MatrixInstruction* find_matrix_instruction(std::string_view name);

/// The elements that a product multiplies, as an instruction's `left` and `right`.
struct MatrixOperands {
  Expr left;
  Expr right;
};
/// Matches one term of a sum against the instruction's meaning. `left` must not use `columns`, nor `right`
/// `rows`.
std::optional<MatrixOperands> match_term(const MatrixInstruction& instruction, const Expr& term,
                                         const std::vector<Var>& rows, const std::vector<Var>& columns);
/// An operand as its register must hold it: rounded, if the meaning rounds it within its own type.
Expr as_register_value(const MatrixInstruction& instruction, const Expr& operand);

/// A target that names these among its matrix instructions can load four 8 x 16-byte matrices at once from
/// shared memory. Lane `8 * i + r` gives the address of row `r` of matrix `i`, and every lane receives 4
/// bytes of each matrix. The second transposes 16-bit elements on the way.
inline constexpr std::string_view load_matrices = "ldmatrix";
inline constexpr std::string_view load_transposed_matrices = "ldmatrix_trans";
inline bool is_matrix_load(const WarpCall& call) {
  return call.instruction == load_matrices || call.instruction == load_transposed_matrices;
}
/// The digits of a lane's number that say which row it receives from, and which 4 bytes.
inline constexpr Fragment loaded_matrix{.rows = {1, 8, 4}, .columns = {1, 4, 1}};

}  // namespace heddle::tir
