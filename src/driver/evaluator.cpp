#include "driver/evaluator.h"

#include "codegen/cpu.h"
#include "support/containers.h"
#include "support/progress.h"
#include "tir/compute.h"
#include "tir/extents.h"
#include "tir/interpreter.h"
#include "tir/printer.h"
#include "tir/rewrite.h"
#include "topi/rules/cpu.h"
#include "topi/rules/patterns.h"

namespace heddle::driver {
namespace {

/// Roughly what the interpreter gets through in the time that LLVM takes for a small kernel.
constexpr int64_t max_interpreted_operations = 300'000;
constexpr double operations_per_byte = 100;

bool is_quick_to_interpret(const tir::Func& func) {
  double operations = 0;
  // A procedure's loops may depend on its data, so its size stands in for its cost.
  for (const tir::Buffer& buffer :
       is_compute_definition(func) ? std::vector<tir::Buffer>() : concatenate(func.inputs, func.outputs))
    operations += operations_per_byte * static_cast<double>(most_bytes(buffer));
  for (const tir::Block* block : tir::blocks_in(func.body)) {
    const auto points = static_cast<double>(topi::typical_size(tir::extents_of(tir::axes_of(*block))));
    for (const auto& [target, value] : block->assignments)
      operations += points * static_cast<double>(target->tree_size + value->tree_size);
  }
  return operations <= max_interpreted_operations;
}

}  // namespace

std::vector<Array> Evaluator::operator()(const tir::Func& func, const std::vector<Array>& inputs) {
  check_for_interruption();
  if (is_quick_to_interpret(func)) return tir::interpret(func, inputs);
  tir::Func unnamed = func;
  unnamed.name = "evaluate";
  const std::string text = tir::to_text(unnamed);
  if (!kernels_.contains(text)) {
    const Target host = codegen::parse_target("cpu");
    schedule::Schedule s(unnamed);
    if (is_compute_definition(func)) topi::schedule_for_cpu(s, host);
    run_task("evaluating", [&] { kernels_.try_emplace(text, s.func(), host); });
  }
  return kernels_.at(text).run(executor_, inputs);
}

}  // namespace heddle::driver
