#include "runtime/team.h"

#include "runtime/placement.h"
#include "runtime/ranks/mpi.h"
#include "runtime/signature.h"
#include "support/dtype.h"
#include "support/error.h"

namespace heddle::runtime {
namespace {

/// Ranks that differ in this would wait for messages that never come.
std::string describe_call(const Program& program, const Arrays& inputs) {
  std::string text = fmt::format("a program of {} steps", program.steps.size());
  for (const auto& [name, array] : inputs)
    text += fmt::format(", \"{}\" as {}", name, describe_type(array.dtype(), array.shape()));
  return text;
}

/// False if the run met a size that its program has no room for, and the next program will.
template <class Run>
bool finishes(const ProgramSource& programs, const Run& run) {
  try {
    run();
    return true;
  } catch (const SizeOutOfRange& needed) {
    if (!programs.make_room(needed)) throw;
    return false;
  }
}

/// Runs every rank in this process. The first executor has been prepared.
void run_together(std::vector<Executor>& executors, const Executable& executable, const Arrays& inputs,
                  std::vector<KernelTime>* times, std::optional<uintptr_t> stream) {
  if (!executable.program().partition) return executors[0].run(times, nullptr, stream);
  run_ranks_as_threads(static_cast<int>(executors.size()), [&](Transport& transport) {
    const int rank = transport.rank();
    Arrays own_outputs;
    if (rank > 0) executors[rank].prepare(executable, inputs, own_outputs, rank);
    executors[rank].run(rank == 0 ? times : nullptr, &transport, stream);
  });
}

}  // namespace

Team::Team(std::shared_ptr<const ProgramSource> programs, const MachineMaker& make_machine, bool is_emulated)
    : programs_(std::move(programs)) {
  const Partition& partition = programs_->partition();
  if (!partition.mesh.empty() && !is_emulated) mpi::require_ranks(partition.ranks, partition.mesh);
  for (int rank = 0; rank < (is_emulated ? partition.ranks : 1); ++rank)
    executors_.emplace_back(make_machine(rank));
  has_peers_ = partition.ranks > 1 && !is_emulated;
}

Arrays Team::run(const Arrays& given, Arrays outputs, std::vector<KernelTime>* times,
                 std::optional<uintptr_t> stream) {
  Arrays completed;
  const Arrays* inputs = &given;
  const Executable* executable = nullptr;
  const auto prepare = [&] {
    check_inputs(programs_->inputs(), programs_->state(), given);
    if (executors_.size() > 1 && any_on_device(given))
      fail(
          "each emulated rank has a device of its own, so the inputs of a sharded module must be on the "
          "host");
    if (programs_->specializes() && !programs_->state().empty()) inputs = &(completed = with_state(given));
    executable = &programs_->executable_for(*inputs);
    executors_[0].prepare(*executable, *inputs, outputs, has_peers_ ? mpi::launch().rank : 0);
  };
  const auto prepare_and_describe = [&] {
    prepare();
    return describe_call(executable->program(), *inputs);
  };
  for (bool is_done = false; !is_done;) {
    if (has_peers_) {
      // Every rank measures the same sizes, so all stop at one step, with no message under way.
      mpi::run(prepare_and_describe, [&](Transport& transport) {
        is_done = finishes(*programs_, [&] { executors_[0].run(times, &transport, stream); });
      });
    } else {
      prepare();
      is_done = finishes(*programs_, [&] { run_together(executors_, *executable, *inputs, times, stream); });
    }
  }
  return outputs;
}

Arrays Team::with_state(Arrays inputs) const {
  inputs.merge(state(&State::input));
  return inputs;
}

void Team::reset() {
  for (Executor& executor : executors_) executor.reset();
}

}  // namespace heddle::runtime
