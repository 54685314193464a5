#include "runtime/gpu/nccl.h"

#include "support/error.h"
#include "support/shared_library.h"

namespace heddle::runtime::gpu {

Nccl::Nccl(const char* file) {
  const SharedLibrary library({file});
  if (!library.is_open())
    throw MissingDeviceError(
        fmt::format("a module that is sharded over GPUs needs NCCL or RCCL: {}", library.problem()));
  const auto find = [&](const char* name) {
    void* address = library.find(name);
    if (address == nullptr)
      throw MissingDeviceError(fmt::format("{} has no {}; install version 2.10 or later", file, name));
    return address;
  };
  const auto bind = [&](auto& function, const char* name) {
    function = {name, reinterpret_cast<decltype(function.address)>(find(name))};
  };
  bind(get_unique_id, "ncclGetUniqueId");
  bind(init_rank, "ncclCommInitRank");
  bind(abort, "ncclCommAbort");
  bind(group_start, "ncclGroupStart");
  bind(group_end, "ncclGroupEnd");
  bind(all_gather, "ncclAllGather");
  bind(all_reduce, "ncclAllReduce");
  bind(reduce_scatter, "ncclReduceScatter");
  bind(send, "ncclSend");
  bind(receive, "ncclRecv");
  describe_error_ = reinterpret_cast<decltype(describe_error_)>(find("ncclGetErrorString"));
}

void Nccl::check(const char* function, int status) const {
  if (status != 0) fail("{} failed: {}", function, describe_error_(status));
}

}  // namespace heddle::runtime::gpu
