#include <algorithm>
#include <condition_variable>
#include <map>
#include <mutex>
#include <thread>

#include "runtime/ranks/transport.h"
#include "support/error.h"

namespace heddle::runtime {
namespace {

struct Meeting {
  std::mutex mutex;
  std::condition_variable changed;
  /// By sender and receiver, until they are taken.
  std::map<std::pair<int, int>, std::span<const std::byte>> offers;
  std::exception_ptr failure;
};

class ThreadTransport final : public Transport {
 public:
  ThreadTransport(Meeting& meeting, int rank) : meeting_(meeting), rank_(rank) {}

  int rank() const override { return rank_; }

  void exchange(std::span<const Send> sends, std::span<const Receive> receives) override {
    std::unique_lock lock(meeting_.mutex);
    auto& offers = meeting_.offers;
    const auto await = [&](std::pair<int, int> route, bool is_offered) {
      meeting_.changed.wait(lock, [&] { return meeting_.failure || offers.contains(route) == is_offered; });
      if (meeting_.failure) fail("another rank failed");
    };
    for (const Send& send : sends) offers[{rank_, send.to}] = send.bytes;
    meeting_.changed.notify_all();
    for (const Receive& receive : receives) {
      await({receive.from, rank_}, true);
      const std::span<const std::byte> bytes = offers.extract({receive.from, rank_}).mapped();
      std::copy_n(bytes.begin(), std::min(bytes.size(), receive.bytes.size()), receive.bytes.begin());
      meeting_.changed.notify_all();
    }
    for (const Send& send : sends) await({rank_, send.to}, false);
  }

 private:
  Meeting& meeting_;
  int rank_;
};

}  // namespace

void run_ranks_as_threads(int ranks, const std::function<void(Transport&)>& work) {
  Meeting meeting;
  const auto reporting_failure = [&](const auto& action) {
    try {
      action();
    } catch (...) {
      const std::scoped_lock lock(meeting.mutex);
      if (!meeting.failure) meeting.failure = std::current_exception();
      meeting.changed.notify_all();
    }
  };
  std::vector<std::jthread> threads;
  reporting_failure([&] {
    for (int rank = 0; rank < ranks; ++rank) {
      threads.emplace_back([&, rank] {
        ThreadTransport transport(meeting, rank);
        reporting_failure([&] { work(transport); });
      });
    }
  });
  threads.clear();
  if (meeting.failure) std::rethrow_exception(meeting.failure);
}

}  // namespace heddle::runtime
