#include "codegen/llvm/shuffles.h"

#include <llvm/Analysis/VectorUtils.h>

#include <algorithm>
#include <set>

#include "support/containers.h"
#include "support/math.h"
#include "tir/rewrite.h"

namespace heddle::codegen {

using llvm::Value;
using namespace tir;

namespace {

constexpr int most_vectors_loaded = 4;
constexpr int64_t farthest_offset = 1 << 16;

llvm::Align alignment_of(llvm::Type* element) { return llvm::Align(element->getScalarSizeInBits() / 8); }

Expr lane_of(const Expr& vector, int lane) {
  if (vector->lanes == 1) return vector;
  if (vector->op == Op::broadcast) return vector->operands[0];
  if (vector->op == Op::ramp) return vector->operands[0] + vector->operands[1] * lane;
  return with_operands(
      vector, map_to_vector(vector->operands, [&](const Expr& operand) { return lane_of(operand, lane); }));
}

}  // namespace

std::optional<LanePattern> lane_pattern_of(const Expr& index) {
  bool is_arithmetic = true;
  visit(index, [&](const Expr& part) {
    is_arithmetic &= part->op != Op::load && part->op != Op::checked_index && part->dtype == DType::i64;
  });
  if (!is_arithmetic) return std::nullopt;
  const Expr first = lane_of(index, 0);
  std::vector<int> offsets;
  for (int lane = 0; lane < index->lanes; ++lane) {
    const auto offset = simplify(lane_of(index, lane) - first).as_int();
    if (!offset || std::abs(*offset) > farthest_offset) return std::nullopt;
    offsets.push_back(static_cast<int>(*offset));
  }
  const int least = std::ranges::min(offsets);
  for (int& offset : offsets) offset -= least;
  return LanePattern{simplify(first + least), offsets};
}

Value* load_and_shuffle(llvm::IRBuilder<>& ir, llvm::Type* element, Value* first,
                        const std::vector<int>& offsets, int64_t room, Value* mask) {
  const int lanes = static_cast<int>(offsets.size());
  const int span = std::ranges::max(offsets) + 1;
  if (span > most_vectors_loaded * lanes) return nullptr;
  const int width = static_cast<int>(round_up(span, lanes));
  auto* type = llvm::FixedVectorType::get(element, width);
  if (room >= width)
    return ir.CreateShuffleVector(ir.CreateAlignedLoad(type, first, alignment_of(element)), offsets);

  // Whatever lies between two elements of a buffer is readable too.
  const bool reads_span = mask == nullptr || room >= span;
  if (!reads_span && std::set(offsets.begin(), offsets.end()).size() < offsets.size()) return nullptr;
  std::vector<int> lane_for_element(width, lanes);
  for (int lane = 0; lane < lanes; ++lane) lane_for_element[offsets[lane]] = lane;
  if (reads_span) std::fill_n(lane_for_element.begin(), span, 0);
  Value* active = reads_span ? ir.CreateVectorSplat(lanes, ir.getTrue()) : mask;
  Value* wanted =
      ir.CreateShuffleVector(active, llvm::Constant::getNullValue(active->getType()), lane_for_element);
  return ir.CreateShuffleVector(
      ir.CreateMaskedLoad(type, first, alignment_of(element), wanted, llvm::Constant::getNullValue(type)),
      offsets);
}

Value* load_column(llvm::IRBuilder<>& ir, llvm::FixedVectorType* type, Value* matrix, int width, int column) {
  std::vector<Value*> vectors;
  for (int i = 0; i < width; ++i)
    vectors.push_back(ir.CreateAlignedLoad(type, ir.CreateConstGEP1_64(type, matrix, i), alignment_of(type)));
  for (; vectors.size() > 1; column /= 2) {
    const auto every_other = llvm::createStrideMask(column % 2, 2, type->getNumElements());
    for (size_t i = 0; 2 * i < vectors.size(); ++i)
      vectors[i] = ir.CreateShuffleVector(vectors[2 * i], vectors[2 * i + 1], every_other);
    vectors.resize(vectors.size() / 2);
  }
  return vectors[0];
}

}  // namespace heddle::codegen
