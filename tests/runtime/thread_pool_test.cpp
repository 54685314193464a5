#include "runtime/thread_pool.h"

#include <sched.h>

#include <algorithm>
#include <span>
#include <thread>

#include "support/cpu_count.h"
#include "support/testing.h"

namespace heddle::runtime {
namespace {

template <class Body>
void run_loop(ThreadPool& pool, int64_t count, int64_t scratch_bytes, const Body& body) {
  const Task task = [](const void* closure, int64_t index, void* scratch) {
    (*static_cast<const Body*>(closure))(index, scratch);
  };
  pool.with_helpers([&] { pool.parallel_for(task, &body, count, scratch_bytes); });
}

TEST(ThreadPool, RunsEachIndexOnce) {
  for (const int threads : {1, 2, 5}) {
    ThreadPool pool(threads);
    for (const int count : {0, 1, 2, 3, 7, 64, 1001, 100'003}) {
      std::vector<std::atomic<int>> visits(count);
      run_loop(pool, count, 0, [&](int64_t index, void*) { ++visits.at(index); });
      EXPECT_EQ(std::count(visits.begin(), visits.end(), 1), count) << threads << " threads";
    }
  }
}

TEST(ThreadPool, FinishesEachLoopBeforeTheNextBegins) {
  ThreadPool pool(4);
  std::vector<int> counters(9);
  const auto increment = [](const void* closure, int64_t index, void*) {
    ++(*static_cast<int* const*>(closure))[index];
  };
  int* data = counters.data();
  pool.with_helpers([&] {
    for (int round = 1; round <= 100'000; ++round) {
      pool.parallel_for(increment, static_cast<const void*>(&data), std::ssize(counters), 0);
      ASSERT_EQ(std::ranges::count(counters, round), counters.size());
    }
  });
}

TEST(ThreadPool, GivesEachThreadAlignedScratchOfItsOwn) {
  ThreadPool pool(4);
  for (const int64_t words : {1, 1000, 10}) {
    run_loop(pool, 100, words * 8, [&](int64_t index, void* scratch) {
      EXPECT_EQ(reinterpret_cast<uintptr_t>(scratch) % 64, 0);
      const std::span values(static_cast<int64_t*>(scratch), words);
      std::ranges::fill(values, index);
      std::this_thread::yield();
      EXPECT_EQ(std::ranges::count(values, index), words);
    });
  }
}

TEST(ThreadPool, FinishesTheShareOfAThreadThatIsHeldUp) {
  ThreadPool pool(2);
  std::atomic<int> finished = 0;
  run_loop(pool, 10, 0, [&](int64_t index, void*) {
    while (index == 0 && finished < 9) std::this_thread::yield();
    ++finished;
  });
  EXPECT_EQ(finished, 10);
}

TEST(CpuCount, FollowsTheAffinityMask) {
  const std::jthread pinned([] {
    cpu_set_t mask;
    CPU_ZERO(&mask);
    CPU_SET(sched_getcpu(), &mask);
    ASSERT_EQ(sched_setaffinity(0, sizeof mask, &mask), 0);
    EXPECT_EQ(available_cpus(), 1);
  });
}

using CgroupLimit = InTemporaryFolder;

TEST_F(CgroupLimit, IsTheTightestQuotaOfAnyAncestorRoundedUp) {
  write_file(folder / "proc/self/cgroup", "0::/pod/app\n");
  write_file(folder / "sys/fs/cgroup/pod/app/cpu.max", "max 100000\n");
  EXPECT_EQ(cgroup_cpu_limit(folder), std::nullopt);
  write_file(folder / "sys/fs/cgroup/pod/cpu.max", "250000 100000\n");
  write_file(folder / "sys/fs/cgroup/cpu.max", "800000 100000\n");
  EXPECT_EQ(cgroup_cpu_limit(folder), 3);
}

TEST_F(CgroupLimit, IsReadFromVersionOneToo) {
  write_file(folder / "proc/self/cgroup", "5:cpuset:/other\n4:cpu,cpuacct:/app\n");
  write_file(folder / "sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us", "100000\n");
  write_file(folder / "sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "-1\n");
  EXPECT_EQ(cgroup_cpu_limit(folder), std::nullopt);
  write_file(folder / "sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "200000\n");
  EXPECT_EQ(cgroup_cpu_limit(folder), 2);
}

}  // namespace
}  // namespace heddle::runtime
