#pragma once

#include <optional>
#include <vector>

#include "runtime/machine.h"
#include "runtime/state.h"

namespace heddle::runtime {

/// Takes programs through their steps on one machine, for one caller at a time. Its memory grows to fit the
/// largest of them.
class Executor {
 public:
  explicit Executor(std::unique_ptr<Machine> machine) : machine_(std::move(machine)) {}
  /// On the CPU.
  explicit Executor(int threads) : Executor(make_cpu_machine(threads)) {}

  /// Checks the shapes and the outputs that are given, and allocates the others where it can. `inputs` must
  /// hold an array of the right type for each port. The arguments must last until `run` returns.
  void prepare(const Executable& executable, const Arrays& inputs, Arrays& outputs, int64_t rank = 0);
  /// Runs what was prepared. `times`, if given, gains an entry for each launch in the program, in which those
  /// of a loop add up. A sharded program needs a transport. `stream` is as in `Context::run`.
  void run(std::vector<KernelTime>* times = nullptr, Transport* transport = nullptr,
           std::optional<uintptr_t> stream = std::nullopt);

  /// Copies of the state, by the names of its inputs or of its outputs.
  Arrays state(Port State::* port) const { return state_.read(*machine_, port); }
  void reset() { state_.reset(); }
  Machine& machine() { return *machine_; }

 private:
  const Program& program() const { return executable_->program(); }
  bool is_usable_in_place(const Array& array) const;
  void place_ports();
  void take_steps();
  void collect_outputs();
  void* address_of(const Location& location) const;

  void take(const Launch& launch);
  void take(const Copy& copy);
  void take(const Measure& measure);
  void take(const Assign& assign);
  void take(const Jump& jump);
  void take(const Require& require);
  void take(const Exchange& exchange);
  void take(const Transfer& transfer);
  void take(const Await& await);

  std::unique_ptr<Machine> machine_;
  Buffer arena_;
  HeldState state_;
  std::vector<Buffer> staged_inputs_;  ///< For ports whose arrays the machine cannot use where they are.
  std::vector<Buffer> staged_outputs_;

  // Of the run under way. They are kept so that a warm run does not allocate them.
  const Executable* executable_ = nullptr;
  const Arrays* inputs_ = nullptr;
  Arrays* outputs_ = nullptr;
  Transport* transport_ = nullptr;
  int64_t rank_ = 0;
  Bindings bindings_;
  size_t next_step_ = 0;
  std::vector<void*> input_addresses_;
  std::vector<void*> output_addresses_;
  std::vector<void*> args_;
  std::vector<int64_t> kernel_dims_;
  std::optional<std::vector<size_t>> timed_steps_;
};

}  // namespace heddle::runtime
