#include "runtime/executor.h"

#include <algorithm>

#include "runtime/placement.h"
#include "runtime/program_source.h"
#include "runtime/signature.h"
#include "support/error.h"

namespace heddle::runtime {
namespace {

void add(KernelCounters& total, const KernelCounters& more) {
  total.global_bytes_read += more.global_bytes_read;
  total.global_bytes_written += more.global_bytes_written;
  total.sectors_read += more.sectors_read;
  total.sectors_written += more.sectors_written;
  for (const auto& [width, count] : more.accesses_by_width) total.accesses_by_width[width] += count;
  total.bank_conflicts += more.bank_conflicts;
  total.instructions += more.instructions;
  total.matrix_instructions += more.matrix_instructions;
  total.shared_bytes_read += more.shared_bytes_read;
  total.shared_bytes_written += more.shared_bytes_written;
}

/// `taken` are the steps that `times` are for.
void append_time_of_each_launch(const Program& program, std::span<const size_t> taken,
                                std::span<const KernelTime> times, std::vector<KernelTime>& totals) {
  std::map<size_t, KernelTime> by_step;
  for (size_t i = 0; i < taken.size(); ++i) {
    const auto [entry, is_new] = by_step.try_emplace(taken[i], times[i]);
    if (is_new) continue;
    entry->second.seconds += times[i].seconds;
    entry->second.copies.insert(entry->second.copies.end(), times[i].copies.begin(), times[i].copies.end());
    if (times[i].counters) add(*entry->second.counters, *times[i].counters);
  }
  const KernelTime never{.counters = !times.empty() && times[0].counters ? std::optional(KernelCounters())
                                                                         : std::nullopt};
  for (size_t step = 0; step < program.steps.size(); ++step) {
    if (std::holds_alternative<Launch>(program.steps[step]))
      totals.push_back(by_step.try_emplace(step, never).first->second);
  }
}

void reserve_arena(Buffer& arena, Machine& machine, const Program& program) try {
  arena.reserve(machine, program.arena_bytes);
} catch (const Error& error) {
  const bool has_ranges =
      std::ranges::any_of(program.dims, [](const Dimension& dim) { return dim.min < dim.max; });
  if (!has_ranges) throw;
  fail("{}; memory is planned for the greatest sizes, so compile for narrower ranges", error.what());
}

}  // namespace

void Executor::prepare(const Executable& executable, const Arrays& inputs, Arrays& outputs, int64_t rank) {
  executable_ = &executable;
  inputs_ = &inputs;
  outputs_ = &outputs;
  rank_ = rank;
  for (const auto& [name, array] : inputs) require_reachable(*machine_, array, "input", name);
  for (const auto& [name, array] : outputs) require_reachable(*machine_, array, "output", name);
  bindings_.bind(program(), inputs, state_.shapes(program()), rank);
  complete_outputs(program().outputs, bindings_, inputs, outputs);
}

void Executor::run(std::vector<KernelTime>* times, Transport* transport, std::optional<uintptr_t> stream) {
  transport_ = transport;
  timed_steps_ = times != nullptr ? std::optional(std::vector<size_t>()) : std::nullopt;
  const auto work = [&] {
    reserve_arena(arena_, *machine_, program());
    if (stream || any_on_device(*inputs_) || any_on_device(*outputs_)) machine_->follow(stream.value_or(0));
    state_.load(*machine_, *executable_, *inputs_, bindings_);
    place_ports();
    take_steps();
    collect_outputs();
    if (stream) machine_->hand_over(*stream);
  };
  std::vector<KernelTime> launch_times;
  machine_->perform(*executable_, rank_, std::cref(work), times != nullptr ? &launch_times : nullptr);
  state_.advance(bindings_);
  if (times != nullptr) append_time_of_each_launch(program(), *timed_steps_, launch_times, *times);
}

bool Executor::is_usable_in_place(const Array& array) const {
  // A GPU's kernels assume this of every buffer.
  constexpr uintptr_t widest_access = 16;
  if (machine_->is_host()) return true;
  return !array.is_on_host() && reinterpret_cast<uintptr_t>(array.data()) % widest_access == 0;
}

void Executor::place_ports() {
  staged_inputs_.resize(program().inputs.size());
  input_addresses_.clear();
  for (size_t i = 0; i < program().inputs.size(); ++i) {
    const Array& input = inputs_->at(program().inputs[i].name);
    const bool is_staged = !is_usable_in_place(input);
    input_addresses_.push_back(is_staged ? staged_inputs_[i].reserve(*machine_, input.bytes())
                                         : input.data());
    if (is_staged) copy_in(*machine_, input_addresses_[i], input);
  }
  staged_outputs_.resize(program().outputs.size());
  output_addresses_.clear();
  for (size_t i = 0; i < program().outputs.size(); ++i) {
    const Port& port = program().outputs[i];
    if (!bindings_.is_known(port)) {
      output_addresses_.push_back(staged_outputs_[i].reserve(*machine_, port.most_bytes));
      continue;
    }
    const Array& output = outputs_->at(port.name);
    output_addresses_.push_back(
        is_usable_in_place(output) ? output.data() : staged_outputs_[i].reserve(*machine_, output.bytes()));
  }
}

void Executor::take_steps() {
  for (next_step_ = 0; next_step_ < program().steps.size();)
    std::visit([&](const auto& step) { take(step); }, program().steps[next_step_++]);
}

void Executor::collect_outputs() {
  for (size_t i = 0; i < program().outputs.size(); ++i) {
    const Port& port = program().outputs[i];
    if (!bindings_.is_known(port)) outputs_->try_emplace(port.name, port.dtype, bindings_.shape_of(port));
    const Array& output = outputs_->at(port.name);
    if (!is_usable_in_place(output) || output.data() != output_addresses_[i])
      copy_out(*machine_, output, output_addresses_[i]);
  }
}

void* Executor::address_of(const Location& location) const {
  switch (location.space) {
    case Space::input: return input_addresses_[location.position];
    case Space::output: return output_addresses_[location.position];
    case Space::weight:
    case Space::shard: return machine_->weight(on_rank(program(), location, rank_).position);
    case Space::spill: fail("only a transfer can reach an evicted value");
    case Space::state: return state_.data(location.position);
    case Space::arena: break;
  }
  return arena_.data() + location.position;
}

void Executor::take(const Launch& launch) {
  args_.clear();
  for (const Location& location : launch.args) args_.push_back(address_of(location));
  kernel_dims_.clear();
  for (const int64_t dim : launch.dims) kernel_dims_.push_back(bindings_[dim]);
  machine_->launch(next_step_ - 1, args_, kernel_dims_, bindings_.evaluate(launch.blocks));
  if (timed_steps_) timed_steps_->push_back(next_step_ - 1);
}

void Executor::take(const Copy& copy) {
  machine_->copy(address_of(copy.to), address_of(copy.from),
                 std::max<int64_t>(bindings_.evaluate(copy.bytes), 0));
}

void Executor::take(const Measure& measure) {
  int64_t value = 0;  // A boolean fills its low byte.
  machine_->download(&value, address_of(measure.from), size_of(measure.dtype));
  machine_->wait();
  const Dimension& dim = program().dims[measure.dim];
  if (value < dim.min || value > dim.max)
    throw SizeOutOfRange(
        fmt::format("the size \"{}\" is {}, outside the range {}..{} that the module was compiled for",
                    dim.name, value, dim.min, dim.max),
        dim.name, value);
  bindings_[measure.dim] = value;
}

void Executor::take(const Assign& assign) { bindings_[assign.dim] = bindings_.evaluate(assign.value); }

void Executor::take(const Jump& jump) {
  if (bindings_.evaluate(jump.unless) == 0) next_step_ = jump.target;
}

void Executor::take(const Require& require) {
  if (bindings_.evaluate(require.condition) != 0) return;
  const std::string values = bindings_.describe(require.condition);
  fail("{}{}", require.message, values.empty() ? "" : " (" + values + ")");
}

void Executor::take(const Exchange& exchange) {
  machine_->exchange(*transport_, exchange, address_of(exchange.from), address_of(exchange.to),
                     bindings_.evaluate(exchange.count));
}

void Executor::take(const Transfer& transfer) {
  machine_->transfer(next_step_ - 1, on_rank(program(), transfer.slow, rank_),
                     arena_.data() + transfer.arena_offset);
}

void Executor::take(const Await& await) { machine_->await(await.transfer); }

}  // namespace heddle::runtime
