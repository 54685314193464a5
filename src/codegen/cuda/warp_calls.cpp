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
                              const SharedAddress& row) {
  return fmt::format(
      R"(asm volatile("ldmatrix.sync.aligned.m8n8.x{}{}.shared.b16 {}, [%{}+{}];" : {} : "r"({}) : "memory");)",
      results.size(), call.instruction == load_transposed_matrices ? ".trans" : "",
      register_list(0, results.size()), results.size(), row.offset,
      join(results, [](const std::string& result) { return word("=", result); }), row.base);
}

std::string write_matrix_product(const WarpCall& call, const std::vector<std::string>& results,
                                 const std::vector<std::string>& operands) {
  const MatrixInstruction* instruction = find_matrix_instruction(call.instruction);
  if (instruction == nullptr || instruction->ptx.empty())
    fail("CUDA has no instruction {}", call.instruction);

  // The last operands are the sums so far. Apart from the results, their zeros can share one register.
  const std::span<const std::string> factors = std::span(operands).first(operands.size() - results.size());
  const size_t lefts = factors.size() * instruction->m / (instruction->m + instruction->n);
  const char kind = call.results[0]->dtype == DType::f32 ? 'f' : 'r';
  const auto sums = [&](std::span<const std::string> elements, std::string_view constraint) {
    return join(elements,
                [&](const std::string& sum) { return fmt::format("\"{}{}\"({})", constraint, kind, sum); });
  };
  const size_t count = results.size();
  return fmt::format(R"(asm volatile("{} {}, {}, {}, {};" : {} : {}, {});)", instruction->ptx,
                     register_list(0, count), register_list(count, lefts),
                     register_list(count + lefts, factors.size() - lefts),
                     register_list(count + factors.size(), count), sums(results, "="),
                     join(factors, [](const std::string& factor) { return word("", factor); }),
                     sums(std::span(operands).last(count), ""));
}

}  // namespace heddle::codegen
