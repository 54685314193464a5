#pragma once

#include "runtime/executor.h"
#include "runtime/program_source.h"

namespace heddle::runtime {

/// Makes a machine for one rank.
using MachineMaker = std::function<std::unique_ptr<Machine>(int rank)>;

/// The executors behind one context. A sharded program has one for each rank if they are emulated, and else
/// this process is one rank among those that `mpirun` started.
class Team {
 public:
  Team(std::shared_ptr<const ProgramSource> programs, const MachineMaker& make_machine, bool is_emulated);

  Arrays run(const Arrays& inputs, Arrays outputs = {}, std::vector<KernelTime>* times = nullptr,
             std::optional<uintptr_t> stream = std::nullopt);
  Arrays state(Port State::* port) const { return executors_[0].state(port); }
  void reset();
  /// That of this process, or of the first emulated rank.
  Machine& machine() { return executors_[0].machine(); }

 private:
  /// The state passes through the host where each run may be of another program.
  Arrays with_state(Arrays inputs) const;

  std::shared_ptr<const ProgramSource> programs_;
  std::vector<Executor> executors_;
  bool has_peers_ = false;
};

}  // namespace heddle::runtime
