#include "codegen/cuda/warp_calls.h"

#include <span>

#include "support/error.h"
#include "tir/matrix_instructions.h"

namespace heddle::codegen {

using namespace tir;

namespace {

/// `{%first, ...}`
std::string register_list(size_t first, size_t count) {
  std::vector<std::string> names;
  for (size_t i = first; i < first + count; ++i) names.push_back(fmt::format("%{}", i));
  return "{" + join(names) + "}";
}

/// The 4 bytes that start at `element`.
std::string word(std::string_view constraint, const std::string& element) {
  return fmt::format("\"{}r\"(*(unsigned*)&{})", constraint, element);
}

}  // namespace

std::string write_matrix_load(const WarpCall& call, const std::vector<std::string>& results,
                              const std::string& row) {
  return fmt::format(
      R"(asm volatile("ldmatrix.sync.aligned.m8n8.x{}{}.shared.b16 {}, [%{}];" : {} : "r"({}) : "memory");)",
      results.size(), call.instruction == load_transposed_matrices ? ".trans" : "",
      register_list(0, results.size()), results.size(),
      join(results, [](const std::string& result) { return word("=", result); }), row);
}

std::string write_matrix_product(const WarpCall& call, const std::vector<std::string>& results,
                                 const std::vector<std::string>& operands) {
  const MatrixInstruction* instruction = find_matrix_instruction(call.instruction);
  if (instruction == nullptr || instruction->ptx.empty())
    fail("CUDA has no instruction {}", call.instruction);

  // The last operands are the sums, which it updates in place.
  const std::span<const std::string> factors = std::span(operands).first(operands.size() - results.size());
  const size_t lefts = factors.size() * instruction->m / (instruction->m + instruction->n);
  const std::string sums = register_list(0, results.size());
  const char kind = call.results[0]->dtype == DType::f32 ? 'f' : 'r';
  return fmt::format(
      R"(asm volatile("{} {}, {}, {}, {};" : {} : {});)", instruction->ptx, sums,
      register_list(results.size(), lefts), register_list(results.size() + lefts, factors.size() - lefts),
      sums, join(results, [&](const std::string& sum) { return fmt::format("\"+{}\"({})", kind, sum); }),
      join(factors, [](const std::string& factor) { return word("", factor); }));
}

}  // namespace heddle::codegen
