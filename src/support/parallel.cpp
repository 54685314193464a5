#include "support/parallel.h"

#include <algorithm>
#include <atomic>
#include <exception>
#include <thread>
#include <vector>

#include "support/cpu_count.h"
#include "support/progress.h"

namespace heddle {

void for_each_index_in_parallel(size_t count, const std::function<void(size_t)>& work) {
  for_each_index_in_parallel("", count, work);
}

void for_each_index_in_parallel(std::string_view stage, size_t count,
                                const std::function<void(size_t)>& work) {
  constexpr size_t max_threads = 8;  // Each may hold a compiler's worth of memory.
  std::vector<std::exception_ptr> failures(count);
  std::atomic<size_t> next = 0;
  const auto take_work = [&] {
    for (size_t index = next++; index < count; index = next++) {
      try {
        // Only the caller's thread has a task.
        if (!stage.empty()) report_progress(stage, static_cast<double>(index) / static_cast<double>(count));
        check_for_interruption();
        work(index);
      } catch (const Interrupted&) {
        failures[index] = std::current_exception();
        next = count;
      } catch (...) {
        failures[index] = std::current_exception();
      }
    }
  };
  {
    std::vector<std::jthread> helpers;
    const size_t threads = std::min({count, max_threads, static_cast<size_t>(available_cpus())});
    while (helpers.size() + 1 < threads) helpers.emplace_back(take_work);
    take_work();
  }
  for (const std::exception_ptr& failure : failures) {
    if (failure) std::rethrow_exception(failure);
  }
}

}  // namespace heddle
