// A stand-in for NCCL whose ranks are threads. The real header checks each signature and gives each
// enumerator.
#include <cuda.h>
#include <nccl.h>

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <cstring>
#include <deque>
#include <mutex>
#include <tuple>

#include "fake_machine.h"

struct ncclComm {
  int id;
  int ranks;
  int rank;
};

namespace {

std::mutex mutex;
std::condition_variable posted;
std::map<std::tuple<int, int, int>, std::deque<std::string>> mail;  ///< By communicator, sender and receiver.
thread_local std::vector<std::function<void()>> pending_receives;

void post(ncclComm_t comm, int peer, const void* bytes, size_t count, cudaStream_t stream) {
  cuStreamSynchronize(stream);
  const std::scoped_lock lock(mutex);
  mail[{comm->id, comm->rank, peer}].emplace_back(static_cast<const char*>(bytes), count);
  posted.notify_all();
}

std::string take(ncclComm_t comm, int peer) {
  std::unique_lock lock(mutex);
  std::deque<std::string>& queue = mail[{comm->id, peer, comm->rank}];
  posted.wait(lock, [&] { return !queue.empty(); });
  std::string bytes = std::move(queue.front());
  queue.pop_front();
  return bytes;
}

/// Sends each rank `count` elements, `stride` apart, and merges what comes back.
template <class T>
ncclResult_t reduce(const void* from, void* to, size_t count, size_t stride, ncclRedOp_t op, ncclComm_t comm,
                    cudaStream_t stream) {
  for (int peer = 0; peer < comm->ranks; ++peer)
    post(comm, peer, static_cast<const T*>(from) + peer * stride, count * sizeof(T), stream);
  std::vector<T> part(count);
  for (int peer = 0; peer < comm->ranks; ++peer) {
    std::memcpy(part.data(), take(comm, peer).data(), count * sizeof(T));
    std::transform(part.begin(), part.end(), static_cast<T*>(to), static_cast<T*>(to), [&](T a, T b) {
      return peer == 0        ? a
             : op == ncclSum  ? a + b
             : op == ncclProd ? a * b
             : op == ncclMax  ? std::max(a, b)
                              : std::min(a, b);
    });
  }
  return ncclSuccess;
}

ncclResult_t reduce(const void* from, void* to, size_t count, size_t stride, ncclDataType_t type,
                    ncclRedOp_t op, ncclComm_t comm, cudaStream_t stream) {
  if (type == ncclFloat32) return reduce<float>(from, to, count, stride, op, comm, stream);
  return type == ncclInt64 ? reduce<int64_t>(from, to, count, stride, op, comm, stream) : ncclInvalidArgument;
}

}  // namespace

const char* ncclGetErrorString(ncclResult_t /*result*/) { return "in words"; }

ncclResult_t ncclGetUniqueId(ncclUniqueId* id) {
  static std::atomic<char> count = 0;
  id->internal[NCCL_UNIQUE_ID_BYTES - 1] = ++count;
  return ncclSuccess;
}

ncclResult_t ncclCommInitRank(ncclComm_t* comm, int ranks, ncclUniqueId id, int rank) {
  if (fake::current_card() < 0) return ncclUnhandledCudaError;
  *comm = new ncclComm{id.internal[NCCL_UNIQUE_ID_BYTES - 1], ranks, rank};
  return ncclSuccess;
}

ncclResult_t ncclCommAbort(ncclComm_t comm) {
  delete comm;
  return ncclSuccess;
}

ncclResult_t ncclGroupStart() { return ncclSuccess; }

ncclResult_t ncclGroupEnd() {
  for (const auto& receive : pending_receives) receive();
  pending_receives.clear();
  return ncclSuccess;
}

ncclResult_t ncclSend(const void* from, size_t count, ncclDataType_t type, int peer, ncclComm_t comm,
                      cudaStream_t stream) {
  post(comm, peer, from, count, stream);
  return type == ncclUint8 ? ncclSuccess : ncclInvalidArgument;
}

ncclResult_t ncclRecv(void* to, size_t count, ncclDataType_t type, int peer, ncclComm_t comm,
                      cudaStream_t stream) {
  cuStreamSynchronize(stream);
  pending_receives.emplace_back([=] { take(comm, peer).copy(static_cast<char*>(to), count); });
  return type == ncclUint8 ? ncclSuccess : ncclInvalidArgument;
}

ncclResult_t ncclAllGather(const void* from, void* to, size_t count, ncclDataType_t type, ncclComm_t comm,
                           cudaStream_t stream) {
  for (int peer = 0; peer < comm->ranks; ++peer) post(comm, peer, from, count, stream);
  for (int peer = 0; peer < comm->ranks; ++peer)
    take(comm, peer).copy(static_cast<char*>(to) + peer * count, count);
  return type == ncclUint8 ? ncclSuccess : ncclInvalidArgument;
}

ncclResult_t ncclAllReduce(const void* from, void* to, size_t count, ncclDataType_t type, ncclRedOp_t op,
                           ncclComm_t comm, cudaStream_t stream) {
  return reduce(from, to, count, 0, type, op, comm, stream);
}

ncclResult_t ncclReduceScatter(const void* from, void* to, size_t count, ncclDataType_t type, ncclRedOp_t op,
                               ncclComm_t comm, cudaStream_t stream) {
  return reduce(from, to, count, count, type, op, comm, stream);
}
