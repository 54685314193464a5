#include "tune/workshop.h"

#include <algorithm>

#include "runtime/module_file.h"
#include "support/containers.h"
#include "support/dtype.h"
#include "support/error.h"
#include "support/parallel.h"
#include "tir/extents.h"
#include "tir/printer.h"
#include "tir/rewrite.h"
#include "topi/rules/gpu.h"
#include "topi/rules/patterns.h"

namespace heddle::tuning {

using namespace tir;

namespace {

/// More than any cache holds.
constexpr int64_t most_cold_bytes = int64_t{256} << 20;

/// A few roundings in the coarsest type that the value passes through.
double tolerance_of(const Expr& value) {
  if (value->dtype == DType::bf16) return 3e-2;
  if (value->dtype == DType::f16 || value->op == Op::tf32) return 4e-3;
  return value->dtype == DType::f32 ? 1e-4 : 1e-11;
}

/// An odd size, which leaves every tile ragged.
int64_t awkward_size(const Var& dim) {
  return std::clamp<int64_t>(typical_value(dim) / 3 | 1, dim->range.min, dim->range.max);
}

}  // namespace

Workshop::Workshop(const Target& target, Compiler compile, std::filesystem::path folder, bool is_estimating)
    : target_(target),
      compile_(std::move(compile)),
      folder_(std::move(folder)),
      is_estimating_(is_estimating) {}

bool Workshop::is_own_file(const std::string& name) {
  const size_t digits = name.find_first_not_of("0123456789");
  return digits >= 5 && digits != std::string::npos && name.substr(digits) == ".heddle";
}

runtime::Program Workshop::compile(Func func) const {
  func.name += "_trial";  // The symbol must not stand in for one of the C library's.
  return compile_(func);
}

void Workshop::save(runtime::Program program, const std::string& name) const {
  program.sources.clear();
  runtime::write_module_file(folder_ / name, program);
}

void Workshop::save_packer(const Func& packing, const std::string& name) const {
  Schedule s(packing);
  if (target_.is_gpu()) {
    topi::schedule_for_gpu(s, target_);
  } else {
    topi::schedule_for_cpu(s, target_);
  }
  save(compile(s.func()), name);
}

std::vector<std::optional<Built>> Workshop::build(const Task& task,
                                                  const std::vector<const Schedule*>& schedules) {
  const auto new_file = [&] { return fmt::format("{:05}.heddle", files_++); };
  std::vector<std::optional<Built>> built(schedules.size(), Built());
  std::vector<std::function<void()>> jobs;
  std::vector<std::function<void()>> packing_jobs;
  auto packers = packers_;  // They count only once their files are there.
  for (size_t i = 0; i < schedules.size(); ++i) {
    built[i]->entry.kernel = new_file();
    for (const Buffer& input : task.start.func().inputs) {
      std::string& packer = built[i]->entry.packers.emplace_back();
      const Layout layout = schedules[i]->layout_of(input.name());
      if (layout.empty() || !contains(task.freedoms.constant_inputs, input.name())) continue;
      std::string& file = packers[type_text(input.dtype(), input.shape()) + to_text(layout)];
      if (file.empty()) {
        file = new_file();
        packing_jobs.emplace_back(
            [=, this] { save_packer(make_packing(input.dtype(), input.shape(), layout), file); });
      }
      packer = file;
    }
    jobs.emplace_back([&, i] {
      runtime::Program program;
      const bool compiles = survives([&] {
        program = compile(schedules[i]->func());
        if (is_estimating_) built[i]->gpu_shape = shape_of(program, target_);
      });
      if (!compiles) return built[i].reset();
      save(std::move(program), built[i]->entry.kernel);
    });
  }
  jobs = concatenate(jobs, packing_jobs);  // The short ones come last, to even out the threads.
  for_each_index_in_parallel(jobs.size(), [&](size_t i) { jobs[i](); });
  packers_ = std::move(packers);
  return built;
}

runtime::trials::Workload workload_of(const Task& task, int64_t cold_bytes) {
  const Func& func = task.start.func();
  runtime::trials::Workload workload{.sizes = {map_to_vector(func.dims, typical_value)},
                                     .cold_bytes = std::min(cold_bytes, most_cold_bytes)};
  push_unique(workload.sizes, map_to_vector(func.dims, awkward_size));
  for (const Buffer& input : func.inputs)
    workload.is_constant.push_back(contains(task.freedoms.constant_inputs, input.name()));

  // Indices spread over the shortest axis that one selects along, as a table's rows would be.
  std::optional<int64_t> shortest_axis;
  for_each_expr(func.body, [&](const Expr& expr) {
    visit(expr, [&](const Expr& part) {
      workload.tolerance = std::max(workload.tolerance, tolerance_of(part));
      if (part->op == Op::checked_index)
        shortest_axis = std::min(shortest_axis.value_or(INT32_MAX), typical_value(part->operands[1]));
    });
  });
  workload.largest_integer = std::max<int64_t>(shortest_axis.value_or(8) - 1, 0);
  return workload;
}

int64_t weight_bytes_read(const Task& task) {
  const Func& func = task.start.func();
  int64_t bytes = 0;
  for (const Buffer& input : func.inputs) {
    if (!contains(task.freedoms.constant_inputs, input.name())) continue;
    int64_t reads = 0;
    for (const Block* block : blocks_in(func.body)) {
      if (contains(read_buffers(*block), input))
        reads = std::max(reads, topi::typical_size(extents_of(axes_of(*block))));
    }
    bytes +=
        std::min(reads, topi::typical_size(input.shape())) * static_cast<int64_t>(size_of(input.dtype()));
  }
  return bytes;
}

}  // namespace heddle::tuning
