// Steps that deal loops out among the lanes of a warp, and hand them to its matrix unit.

#include <algorithm>
#include <utility>

#include "schedule/schedule.h"
#include "schedule/warps.h"
#include "support/containers.h"
#include "tir/printer.h"
#include "tir/rewrite.h"

namespace heddle::schedule {

using namespace tir;

namespace {

/// No block has more threads.
constexpr int64_t most_threads = 1024;

}  // namespace

void Schedule::bind_digit(const Loop& loop, int64_t stride) {
  const Refusal refuse("bind loop {} to a digit of the thread's index", loop.name);
  Func changed = func_;
  For& target = find_loop(changed, loop.name).loop();
  refuse.unless_serial(target);
  const auto extent = target.extent.as_int();
  if (!extent || *extent < 1)
    refuse("its extent is {}, not a constant; split it first", to_text(target.extent));
  if (stride < 1 || stride > most_threads / *extent)
    refuse("{} iterations at stride {} do not fit in {} threads", *extent, stride, most_threads);
  for (const Block* block : blocks_in(target.body)) {
    if (feeds(target.var, *block, IterKind::opaque)) refuse.unless_transparent(*block);
  }
  target.kind = LoopKind::thread_digit;
  target.digit_stride = stride;
  for (const Site& site : block_sites(changed)) require_distinct_digits(site, refuse);
  func_ = std::move(changed);
  trace_.push_back({"bind_digit", {loop.name, std::to_string(stride)}});
}

std::array<Loop, 3> Schedule::distribute(const Loop& loop, const Distribution& distribution) {
  Schedule attempt = *this;
  const auto [runs, run] = attempt.split(loop, distribution.run);
  const auto [rounds, lane] = attempt.split(runs, distribution.lanes);
  attempt.bind_digit(lane, distribution.stride);
  attempt.unroll(rounds);
  const For& innermost = find_loop(attempt.func_, run.name).loop();
  const Block* block = innermost.body.size() == 1 ? innermost.body[0].as<Block>() : nullptr;
  if (distribution.run > 1 && block != nullptr && !feeds(innermost.var, *block, IterKind::reduction)) {
    attempt.vectorize(run);
  } else {
    attempt.unroll(run);
  }
  *this = std::move(attempt);
  return {rounds, lane, run};
}

void Schedule::tensorize(const Loop& loop, const std::string& name) {
  const Refusal refuse("tensorize loop {} with {}", loop.name, name);
  const MatrixInstruction* instruction = find_matrix_instruction(name);
  if (instruction == nullptr)
    refuse("there is no such instruction; there are: {}",
           join(map_to_vector(matrix_instructions(), &MatrixInstruction::name)));
  const Site outermost = find_loop(func_, loop.name);
  const Site site = find_block(func_, blocks_in(outermost.loop().body)[0]->name);
  const std::span<For* const> nest = std::span(site.loops).subspan(outermost.loops.size());
  if (nest.size() != 3 || std::ranges::any_of(nest, [](const For* one) { return one->body.size() != 1; }))
    refuse("it must be the first of three loops, over rows, columns and depth, that hold only one block");
  for (const For* one : nest) refuse.unless_serial(*one);
  match_product(site, *instruction, {nest[0]->var}, {nest[1]->var}, nest[2]->var, refuse);
  const std::array sizes{instruction->m, instruction->n, instruction->k};
  for (size_t i = 0; i < nest.size(); ++i) {
    const int64_t extent = nest[i]->extent.as_int().value_or(0);
    if (extent == 0 || extent % sizes.at(i) != 0)
      refuse("the extent of loop {} is {}, not a constant multiple of {}", nest[i]->var->name,
             to_text(nest[i]->extent), sizes.at(i));
  }

  const Loop columns{nest[1]->var->name};
  const Loop depth{nest[2]->var->name};
  Schedule attempt = *this;
  attempt.reorder({depth, loop, columns});
  attempt.distribute(loop, instruction->result.rows);
  attempt.distribute(columns, instruction->result.columns);
  find_loop(attempt.func_, depth.name).loop().instruction = name;
  attempt.trace_ = concatenate(trace_, {{"tensorize", {loop.name, name}}});
  *this = std::move(attempt);
}

}  // namespace heddle::schedule
