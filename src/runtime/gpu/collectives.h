#pragma once

#include "runtime/gpu/nccl.h"
#include "runtime/machine.h"

namespace heddle::runtime::gpu {

/// Exchanges between the GPUs of several ranks, on one stream. Cards use their vendor's library. Emulated
/// devices, and reductions that the library would get wrong, go through the host.
class Collectives {
 public:
  Collectives(Driver& driver, Stream stream) : driver_(driver), stream_(stream) {}
  Collectives(const Collectives&) = delete;
  Collectives& operator=(const Collectives&) = delete;
  ~Collectives();

  void exchange(Machine& machine, Transport& transport, const Exchange& step, const void* from, void* to,
                int64_t count);

 private:
  using Group = std::vector<int32_t>;

  void through_host(Machine& machine, Transport& transport, const Exchange& step, const void* from, void* to,
                    int64_t count);
  void within_group(Transport& transport, const Exchange& step, const void* from, void* to, int64_t count);
  void permute(Machine& machine, Transport& transport, const Collective& collective, const void* from,
               void* to, size_t bytes);
  /// All the members must ask for it together the first time.
  Nccl::Communicator communicator_for(Transport& transport, const Group& group);

  Driver& driver_;
  Stream stream_;
  std::optional<Nccl> nccl_;
  std::map<Group, Nccl::Communicator> communicators_;
  std::vector<std::byte> operand_;
  std::vector<std::byte> result_;
  std::vector<std::byte> received_;
};

}  // namespace heddle::runtime::gpu
