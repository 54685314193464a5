#include "runtime/thread_pool.h"

#include <pthreadpool.h>
#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <exception>

#include "support/error.h"

namespace heddle::runtime {
namespace {

constexpr int most_threads = 1024;

/// Enough to even out the threads, and few enough that claiming costs nothing beside tiny tasks.
constexpr int64_t claims_per_share = 32;

/// Tens of microseconds. After a longer wait, the thread that is awaited may be in need of this CPU.
constexpr int spins_before_yielding = 1000;

int checked_thread_count(int threads) {
  if (threads < 1 || threads > most_threads)
    fail("threads must be from 1 to {}, not {}", most_threads, threads);
  return threads;
}

template <class Condition>
void spin_until(const Condition& is_met) {
  for (int spins = 0; spins < spins_before_yielding; ++spins) {
    if (is_met()) return;
#ifdef __x86_64__
    __builtin_ia32_pause();
#else
    __asm__ volatile("isb");
#endif
  }
  while (!is_met()) sched_yield();
}

}  // namespace

ThreadPool::ThreadPool(int threads) : shares_(checked_thread_count(threads)) {}

ThreadPool::~ThreadPool() {
  // An inherited pool is left alone: destroying it would wait for threads that do not exist.
  if (started_in_ == getpid()) pthreadpool_destroy(pool_);
}

void ThreadPool::start_threads() {
  pool_ = pthreadpool_create(shares_.size());
  if (pool_ == nullptr) fail("cannot start {} threads", threads());
  started_in_ = getpid();
  helpers_in_loop_ = 0;
}

void ThreadPool::with_helpers(const std::function<void()>& body) {
  if (started_in_ != getpid()) start_threads();  // A forked child has none of its parent's threads.
  open_loop_ = no_loop;
  std::exception_ptr failure;
  const std::function<void()> lead = [&] {
    try {
      body();
    } catch (...) {
      failure = std::current_exception();
    }
    open_loop_ = dismissed;
  };
  lead_ = &lead;
  // Helpers learn everything through `open_loop_`, since ThreadSanitizer cannot see into pthreadpool.
  const auto take_part = [](void* self, size_t worker) {
    auto& pool = *static_cast<ThreadPool*>(self);
    worker == 0 ? (*pool.lead_)() : pool.help(worker);
  };
  pthreadpool_parallelize_1d(pool_, take_part, this, shares_.size(), PTHREADPOOL_FLAG_YIELD_WORKERS);
  lead_ = nullptr;
  if (failure) std::rethrow_exception(failure);
}

void ThreadPool::parallel_for(Task task, const void* closure, int64_t count, int64_t scratch_bytes) {
  const int64_t workers = std::min<int64_t>(threads(), count);
  if (workers <= 0) return;
  for (int64_t worker = 0; worker < workers; ++worker) {
    Share& share = shares_[worker];
    if (share.scratch.size() < scratch_bytes) share.scratch = Array(DType::u8, {scratch_bytes});
    share.next.store(count * worker / workers, std::memory_order_relaxed);
    share.end = count * (worker + 1) / workers;
  }
  loop_ = {.task = task,
           .closure = closure,
           .claim_size = std::max<int64_t>(1, count / (workers * claims_per_share)),
           .workers = static_cast<size_t>(workers)};
  open_loop_ = ++loops_so_far_;
  work(0);
  open_loop_ = no_loop;
  spin_until([&] { return helpers_in_loop_ == 0; });
}

void ThreadPool::help(size_t worker) {
  for (int64_t loop = no_loop, previous = no_loop;; previous = loop) {
    spin_until([&] {
      loop = open_loop_;
      return loop != no_loop && loop != previous;
    });
    if (loop == dismissed) return;
    // The loop may have closed meanwhile. Once this thread is counted, one that is still open will wait for
    // it.
    ++helpers_in_loop_;
    if (open_loop_ == loop && worker < loop_.workers) work(worker);
    --helpers_in_loop_;
  }
}

void ThreadPool::work(size_t worker) {
  const auto [task, closure, claim_size, workers] = loop_;
  void* scratch = shares_[worker].scratch.data();
  for (size_t turn = 0; turn < workers; ++turn) {
    Share& share = shares_[(worker + turn) % workers];
    while (share.next.load(std::memory_order_relaxed) < share.end) {
      const int64_t begin = share.next.fetch_add(claim_size, std::memory_order_relaxed);
      const int64_t end = std::min(begin + claim_size, share.end);
      for (int64_t index = begin; index < end; ++index) task(closure, index, scratch);
    }
  }
}

}  // namespace heddle::runtime
