#include "tir/matrix_instructions.h"

#include <algorithm>

#include "support/dtype.h"
#include "support/error.h"
#include "tir/compute.h"
#include "tir/rewrite.h"

namespace heddle::tir {
namespace {

/// What an instruction does to an operand's element before it multiplies.
using Conversion = Expr (*)(const Expr&);
Expr to_f32(const Expr& element) { return cast(DType::f32, element); }
Expr to_tf32(const Expr& element) { return apply(Op::tf32, {element}); }
Expr to_i32(const Expr& element) { return cast(DType::i32, element); }

struct Types {
  DType left;
  DType right;
  Conversion convert;
};
constexpr Types f16{DType::f16, DType::f16, to_f32};
constexpr Types bf16{DType::bf16, DType::bf16, to_f32};
constexpr Types tf32{DType::f32, DType::f32, to_tf32};
constexpr Types i8{DType::i8, DType::i8, to_i32};
constexpr Types u8{DType::u8, DType::u8, to_i32};
constexpr Types i8_u8{DType::i8, DType::u8, to_i32};
constexpr Types u8_i8{DType::u8, DType::i8, to_i32};

MatrixInstruction product(const std::string& name, int64_t m, int64_t n, int64_t k, const Types& types) {
  const Tensor left("left", types.left, {m, k});
  const Tensor right("right", types.right, {n, k});
  const Axis depth = make_axis("k", k);
  const auto term = [&](const Indices& i) {
    return types.convert(left(i[0], depth.var)) * types.convert(right(i[1], depth.var));
  };
  const Tensor result = reduce("result", {m, n}, {depth}, sum_of(term({0, 0})->dtype), term);
  return {.name = name, .meaning = make_func(name, {left, right}, {result}), .m = m, .n = n, .k = k};
}

/// NVIDIA's `mma.sync`. Four neighbouring lanes share a row, and each takes 4 bytes of an operand in turn.
MatrixInstruction mma(std::string_view suffix, const Types& types, std::string_view ptx_types,
                      std::string_view llvm_types) {
  const auto run = static_cast<int64_t>(4 / size_of(types.left));
  const int64_t k = 8 * run;
  MatrixInstruction row = product(fmt::format("mma_m16n8k{}_{}", k, suffix), 16, 8, k, types);
  row.left = row.right = {.rows = {1, 8, 4}, .columns = {run, 4, 1}};
  row.result = {.rows = {1, 8, 4}, .columns = {2, 4, 1}};
  row.intrinsic = fmt::format("llvm.nvvm.mma.m16n8k{}.row.col.{}", k, llvm_types);
  row.ptx = fmt::format("mma.sync.aligned.m16n8k{}.row.col.{}", k, ptx_types);
  return row;
}

/// AMD's MFMA, on a square. Neighbouring lanes take neighbouring rows, and the groups that they form divide
/// the columns.
MatrixInstruction mfma(int64_t side, int64_t k, std::string_view suffix, const Types& types,
                       std::string_view llvm_name) {
  const int64_t groups = 64 / side;
  MatrixInstruction row = product(fmt::format("mfma_{0}x{0}x{1}_{2}", side, k, suffix), side, side, k, types);
  row.left = row.right = {.rows = {1, side, 1}, .columns = {k / groups, groups, side}};
  row.result = {.rows = {1, side, 1}, .columns = {4, groups, side}};
  row.intrinsic = fmt::format("llvm.amdgcn.mfma.{}", llvm_name);
  row.swaps_operands = true;
  return row;
}

/// What the one load in `pattern` must stand for, if that makes it `value`.
std::optional<Expr> unify(const Expr& pattern, const Expr& value) {
  if (pattern->dtype != value->dtype) return std::nullopt;
  if (pattern->op == Op::load) return value;
  return pattern->op == value->op ? unify(pattern->operands[0], value->operands[0]) : std::nullopt;
}

const std::vector<Expr>& factors_in(const MatrixInstruction& instruction) {
  return blocks_in(instruction.meaning.body)[0]->assignments[0].value->operands;
}

}  // namespace

std::span<const MatrixInstruction> matrix_instructions() {
  static const std::vector<MatrixInstruction> rows{
      mma("f16", f16, "f32.f16.f16.f32", "f32.f32"),
      mma("bf16", bf16, "f32.bf16.bf16.f32", "bf16"),
      mma("tf32", tf32, "f32.tf32.tf32.f32", "tf32"),
      mma("i8", i8, "s32.s8.s8.s32", "s8"),
      mma("u8", u8, "s32.u8.u8.s32", "u8"),
      mma("i8_u8", i8_u8, "s32.s8.u8.s32", "s8.u8"),
      mma("u8_i8", u8_i8, "s32.u8.s8.s32", "u8.s8"),
      mfma(16, 16, "f16", f16, "f32.16x16x16f16"),
      mfma(32, 8, "f16", f16, "f32.32x32x8f16"),
      mfma(16, 16, "bf16", bf16, "f32.16x16x16bf16.1k"),
      mfma(32, 8, "bf16", bf16, "f32.32x32x8bf16.1k"),
      mfma(16, 8, "tf32", tf32, "f32.16x16x8.xf32"),
      mfma(16, 16, "i8", i8, "i32.16x16x16i8"),
      mfma(16, 32, "i8", i8, "i32.16x16x32.i8"),
  };
  return rows;
}

const MatrixInstruction* find_matrix_instruction(std::string_view name) {
  const std::span<const MatrixInstruction> rows = matrix_instructions();
  const auto found = std::ranges::find(rows, name, &MatrixInstruction::name);
  return found == rows.end() ? nullptr : &*found;
}

std::optional<MatrixOperands> match_term(const MatrixInstruction& instruction, const Expr& term,
                                         const std::vector<Var>& rows, const std::vector<Var>& columns) {
  if (term->op != Op::mul) return std::nullopt;
  const std::vector<Expr>& pattern = factors_in(instruction);
  for (const size_t first : {0, 1}) {
    const auto left = unify(pattern[0], term->operands[first]);
    const auto right = unify(pattern[1], term->operands[1 - first]);
    if (left && right && !uses_any(*left, columns) && !uses_any(*right, rows))
      return MatrixOperands{*left, *right};
  }
  return std::nullopt;
}

Expr as_register_value(const MatrixInstruction& instruction, const Expr& operand) {
  const Expr& factor = factors_in(instruction)[0];
  return factor->dtype == operand->dtype ? substitute(factor, {{loads_in(factor)[0], operand}}) : operand;
}

}  // namespace heddle::tir
