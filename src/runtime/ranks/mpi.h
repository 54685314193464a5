#pragma once

#include "runtime/ranks/transport.h"

/// The processes that Open MPI's `mpirun` started. Its library is opened only when a sharded program runs.
namespace heddle::runtime::mpi {

/// What the launcher says of this process. Without one, it is alone.
struct Launch {
  int rank = 0;
  int ranks = 1;
  int local_rank = 0;  ///< Among those on this machine.
  int local_ranks = 1;
  bool is_bound = false;  ///< Whether it has CPUs to itself.
};
const Launch& launch();

/// Throws unless there are that many processes.
void require_ranks(int64_t ranks, const std::string& mesh);

/// Takes this process's part in one run. `prepare` describes the call. If it throws on any rank, or the ranks
/// describe different calls, all of them throw and can run again. If `work` throws, so do the ranks that wait
/// for it, and every later run.
void run(const std::function<std::string()>& prepare, const std::function<void(Transport&)>& work);

}  // namespace heddle::runtime::mpi
