#pragma once

#include <sys/types.h>

#include <atomic>
#include <functional>
#include <vector>

#include "heddle/array.h"
#include "runtime/kernel_abi.h"

struct pthreadpool;

namespace heddle::runtime {

/// Runs parallel loops for one caller at a time, on `threads` threads that include the caller's.
///
/// A call into pthreadpool waits for every one of its threads, which costs a time slice whenever one of them
/// has lost its CPU, and leaves them spinning for tens of milliseconds. So it is called once for a whole run,
/// and the loops within are handed to whichever threads turn up.
class ThreadPool {
 public:
  explicit ThreadPool(int threads);
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;
  ~ThreadPool();

  int threads() const { return static_cast<int>(shares_.size()); }

  /// Calls `body` while the other threads stand by to help with its loops. They sleep again afterwards.
  void with_helpers(const std::function<void()>& body);

  /// Each thread works through a contiguous share of the indices, so neighbouring tiles meet in one cache,
  /// and then helps with the shares that remain.
  void parallel_for(Task task, const void* closure, int64_t count, int64_t scratch_bytes);

 private:
  /// Aligned so that no two share a pair of cache lines, which the prefetcher fetches together.
  struct alignas(128) Share {
    std::atomic<int64_t> next = 0;
    int64_t end = 0;
    Array scratch;
  };

  struct Loop {
    Task task = nullptr;
    const void* closure = nullptr;
    int64_t claim_size = 1;
    size_t workers = 0;
  };

  /// Values of `open_loop_` that are not the number of a loop.
  static constexpr int64_t no_loop = 0;
  static constexpr int64_t dismissed = -1;

  void start_threads();
  void help(size_t worker);
  void work(size_t worker);

  std::vector<Share> shares_;
  pthreadpool* pool_ = nullptr;
  pid_t started_in_ = 0;

  const std::function<void()>* lead_ = nullptr;  ///< What the caller's thread does while the others help.
  Loop loop_;
  int64_t loops_so_far_ = 0;
  std::atomic<int64_t> open_loop_ = no_loop;
  std::atomic<int> helpers_in_loop_ = 0;
};

}  // namespace heddle::runtime
