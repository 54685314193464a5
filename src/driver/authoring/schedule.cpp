#include <algorithm>

#include "driver/authoring/handles.h"
#include "driver/machine_code.h"
#include "schedule/lower.h"
#include "schedule/replay.h"
#include "support/containers.h"
#include "support/error.h"
#include "tir/checked_loads.h"
#include "tir/compute.h"
#include "tir/matrix_instructions.h"
#include "tir/printer.h"
#include "tir/rewrite.h"
#include "topi/rules/cpu.h"
#include "topi/rules/gpu.h"

namespace heddle::kernel {
namespace {

schedule::Schedule start_schedule(const tir::Func& func) {
  if (!is_unscheduled_definition(func)) {
    fail("{} cannot be scheduled: it has loops of its own, which build runs as they are written", func.name);
  }
  return schedule::Schedule(with_checked_loads(func));
}

}  // namespace

bool is_unscheduled_definition(const tir::Func& func) {
  if (!is_compute_definition(func)) return false;
  std::vector<tir::Buffer> written;
  for (const tir::Block* block : blocks_in(func.body))
    written = concatenate(written, written_buffers(*block));
  if (!std::ranges::all_of(func.outputs,
                           [&](const tir::Buffer& output) { return contains(written, output); }))
    return false;
  try {
    const schedule::Schedule accepted(func);
    return true;
  } catch (const Error&) {
    return false;
  }
}

void apply_default_rule(schedule::Schedule& s, const Target& target) {
  if (target.is_gpu()) {
    topi::schedule_for_gpu(s, target);
  } else {
    topi::schedule_for_cpu(s, target);
  }
}

void apply_rule(const Rule& rule, schedule::Schedule& s, const Target& target) {
  Schedule handle({target, s});
  rule(handle);
  s = handle.data().steps;
}

Schedule::Schedule(Data data) : data_(std::make_unique<Data>(std::move(data))) {}

Schedule::Schedule(const Kernel& kernel, const std::string& target, const Choices& choices)
    : Schedule(Data{driver::resolve_target(target), start_schedule(kernel.func())}) {
  data_->steps.set_choices(choices);
}

Schedule::Schedule(const Schedule& other) : Schedule(*other.data_) {}

Schedule& Schedule::operator=(const Schedule& other) {
  if (this != &other) *data_ = *other.data_;
  return *this;
}

Schedule::~Schedule() = default;

std::vector<std::string> Schedule::apply(const std::string& primitive,
                                         const std::vector<std::string>& arguments) {
  return schedule::apply_step(data_->steps, {primitive, arguments});
}

void Schedule::apply_default() {
  const auto only_lays_out = [](const schedule::Step& step) { return step.primitive == "transform_layout"; };
  if (!std::ranges::all_of(data_->steps.trace(), only_lays_out))
    fail("the default schedule starts from plain loops, so it must come before any other step");
  schedule::Schedule attempt = data_->steps;
  apply_default_rule(attempt, data_->target);
  data_->steps = std::move(attempt);
}

void Schedule::replay(const std::string& trace) { data_->steps.replay(schedule::parse_trace(trace)); }
std::string Schedule::trace() const { return schedule::to_text(data_->steps.trace()); }

int64_t Schedule::choose(const std::string& name, int64_t default_value, std::vector<int64_t> candidates) {
  return data_->steps.choose(name, default_value, std::move(candidates));
}

Choices Schedule::choices() const {
  Choices values;
  for (const schedule::Parameter& parameter : data_->steps.parameters())
    values[parameter.name] = parameter.value;
  return values;
}

std::vector<std::string> Schedule::blocks() const {
  return map_to_vector(blocks_in(data_->steps.func().body),
                       [](const tir::Block* block) { return block->name; });
}

std::vector<std::string> Schedule::loops(const std::string& block) const {
  return map_to_vector(data_->steps.loops(block), &schedule::Loop::name);
}

Expr Schedule::extent(const std::string& loop) const { return Expr({data_->steps.extent({loop})}); }
Kernel Schedule::kernel() const { return Kernel(data_->steps.func()); }

std::string Schedule::lowered() const {
  const tir::Func& func = data_->steps.func();
  if (!data_->target.is_gpu()) return to_text(schedule::lower(func));
  const auto describe = [](const tir::DeviceKernel& launch) { return to_text(launch.func); };
  return join(schedule::lower_for_gpu(func, data_->target).kernels, describe, "\n");
}

TargetInfo Schedule::target() const {
  const Target& target = data_->target;
  // Lowering uses the other instructions by itself.
  std::vector<std::string> products = target.matrix_instructions;
  std::erase_if(products,
                [](const std::string& name) { return tir::find_matrix_instruction(name) == nullptr; });
  return {.name = target.name,
          .is_gpu = target.is_gpu(),
          .vector_bytes = target.vector_bytes,
          .vector_registers = target.vector_registers,
          .l1_bytes = target.l1_bytes,
          .l2_bytes = target.l2_bytes,
          .warp_size = target.warp_size,
          .max_threads = target.max_threads,
          .shared_bytes = target.shared_limit(),
          .matrix_instructions = std::move(products)};
}

}  // namespace heddle::kernel
