#include "memory/tiers.h"

#include <gmock/gmock.h>

#include <algorithm>
#include <numeric>
#include <random>

#include "memory/checker.h"
#include "memory/draft.h"
#include "support/testing.h"

namespace heddle::memory {
namespace {

using testing::ElementsAre;
using Arrival = Stay::Arrival;

Tensor activation(int64_t size, std::vector<int64_t> uses) {
  return {Tensor::Kind::activation, size, std::move(uses)};
}
Tensor weight(int64_t size, std::vector<int64_t> uses) {
  return {Tensor::Kind::weight, size, std::move(uses)};
}
Tensor window(int64_t size, int64_t use) { return {Tensor::Kind::window, size, {use}}; }

/// Each step takes a second, in which the link copies 100 bytes. Step 0 fills the memory, so nothing can be
/// resident.
Problem streamed(size_t steps, int64_t capacity, std::vector<Tensor> tensors) {
  tensors.push_back(activation(capacity, {0}));
  return {.steps = std::vector<Moment>(steps, {.seconds = 1}),
          .tensors = std::move(tensors),
          .capacity = capacity,
          .link = {.bytes_per_second = 100}};
}

TierPlan checked_plan(const Problem& problem) {
  TierPlan plan = plan_tiers(problem);
  check_plan(problem, plan);
  return plan;
}

Stay& first_stay(TierPlan& plan, int64_t tensor) {
  return *std::ranges::find(plan.stays, tensor, &Stay::tensor);
}
Stay first_stay(const Problem& problem, int64_t tensor) {
  TierPlan plan = checked_plan(problem);
  return first_stay(plan, tensor);
}

double spent(const TierPlan& plan) { return std::accumulate(plan.ledger.begin(), plan.ledger.end(), 0.0); }

TEST(Tiers, WhatFitsIsResident) {
  Problem problem = streamed(3, 100, {weight(50, {1}), window(50, 2)});
  problem.capacity = 200;
  const TierPlan plan = checked_plan(problem);
  EXPECT_THAT(plan.is_resident, ElementsAre(true, true, false));
  EXPECT_EQ(plan.bytes(), 200);
}

TEST(Tiers, SpareRoomGoesToTheWeightThatWouldStall) {
  Problem problem = streamed(9, 300, {weight(100, {1}), weight(100, {8})});
  problem.steps[0].seconds = 0;
  problem.capacity = 400;
  const TierPlan plan = checked_plan(problem);
  EXPECT_THAT(plan.is_resident, ElementsAre(true, false, false));
  EXPECT_EQ(plan.stall_seconds, 0);
}

TEST(Tiers, PrefetchesShareTheLinkAndWhatIsLeftOverIsAStall) {
  const TierPlan plan = checked_plan(streamed(5, 1000, {weight(200, {3}), weight(300, {4})}));
  EXPECT_THAT(plan.ledger, ElementsAre(0, 1, 1, 1, 0));
  EXPECT_EQ(plan.stall_seconds, 2);
}

TEST(Tiers, EvictsAnIdleValueAndBringsItBack) {
  TierPlan plan = checked_plan(streamed(12, 300, {activation(200, {1, 11}), activation(300, {5, 6})}));
  std::erase_if(plan.stays, [](const Stay& stay) { return stay.tensor != 0; });
  ASSERT_EQ(plan.stays.size(), 2);
  EXPECT_TRUE(plan.stays[0].is_evicted);
  EXPECT_EQ(plan.stays[0].end, 4) << "it keeps its space while it is copied out";
  EXPECT_EQ(plan.stays[1].arrival, Arrival::prefetched);
  EXPECT_EQ(plan.stall_seconds, 0);
}

TEST(Tiers, IfNothingFitsGivesTheSmallestPlanAndTheStepThatNeedsIt) {
  const TierPlan plan =
      plan_tiers(streamed(4, 10, {activation(30, {1, 2}), weight(50, {2}), weight(70, {3})}));
  EXPECT_EQ(plan.bytes(), 80);
  EXPECT_EQ(plan.neediest_step, 2);
}

TEST(Windows, OneThatIsOnlyReservedSpansOneStepAndSpendsNothing) {
  for (const int64_t use : {1, 7, 99}) {
    Problem problem = streamed(100, 500, {window(100, use)});
    problem.fills_windows_ahead = false;
    TierPlan plan = checked_plan(problem);
    EXPECT_EQ(first_stay(plan, 0).start, use);
    EXPECT_EQ(first_stay(plan, 0).end, use + 1);
    EXPECT_EQ(spent(plan), 0);
  }
}

TEST(Windows, OneThatIsFilledAheadPaysForItsOwnBytesAndStaysNearItsUse) {
  for (const int64_t use : {7, 98}) {
    // The weight after it wants the link for much longer, which must not push the window back.
    TierPlan plan = checked_plan(streamed(100, 5000, {window(50, use), weight(400, {use + 1})}));
    EXPECT_EQ(first_stay(plan, 0).arrival, Arrival::prefetched);
    EXPECT_EQ(first_stay(plan, 0).start, use - 1);
    EXPECT_EQ(spent(checked_plan(streamed(100, 5000, {window(50, use)}))), 0.5);
  }
}

/// Tensor 1 can be prefetched only in step 1, and needs all of that step's link time and free space.
Problem contested(Tensor operand, int64_t spare_bytes = 0) {
  Problem problem =
      streamed(3, 300 + spare_bytes, {std::move(operand), weight(100, {2}), activation(200, {1})});
  problem.fills_windows_ahead = false;
  return problem;
}

TEST(Windows, BillingOneThatIsOnlyReservedWouldCostAnotherTensorItsPrefetch) {
  Problem problem = contested(window(100, 2), /*spare_bytes=*/1000);
  EXPECT_EQ(first_stay(problem, 1).arrival, Arrival::prefetched);
  EXPECT_EQ(first_stay(problem, 1).stall_seconds, 0);
  problem.fills_windows_ahead = true;
  EXPECT_EQ(first_stay(problem, 1).arrival, Arrival::on_demand);
}

TEST(Windows, BillingTheWholeOperandWouldCostAnotherTensorItsPrefetch) {
  Problem problem = contested(window(25, 2), /*spare_bytes=*/1000);
  problem.fills_windows_ahead = true;
  EXPECT_EQ(first_stay(problem, 1).arrival, Arrival::prefetched);
  problem.tensors[0].size *= 4;
  EXPECT_EQ(first_stay(problem, 1).arrival, Arrival::on_demand);
}

TEST(Windows, HoldingOneFromItsOperandsDefinitionWouldCostAnotherTensorItsPrefetch) {
  EXPECT_EQ(first_stay(contested(window(100, 2)), 1).arrival, Arrival::prefetched);
  EXPECT_EQ(first_stay(contested(activation(100, {1, 2})), 1).arrival, Arrival::on_demand);
}

class RandomProblem {
 public:
  explicit RandomProblem(unsigned seed) : random_(seed) {}

  int64_t below(int64_t limit) { return static_cast<int64_t>(random_() % limit); }

  Problem make(bool has_control_flow) {
    Problem problem{.link = {.bytes_per_second = 100, .latency_seconds = 0.01}};
    const int64_t steps = 2 + below(40);
    for (int64_t step = 0; step < steps; ++step) {
      Moment moment = step > 0 ? problem.steps.back() : Moment();
      moment.seconds = static_cast<double>(below(4)) * 0.7;
      if (has_control_flow && below(10) == 0) moment = {moment.seconds, step, !moment.is_nested};
      problem.steps.push_back(moment);
      problem.tensors.push_back(activation(below(50), uses_from(step, steps)));
      if (below(2) == 0) problem.tensors.push_back(weight(1 + below(200), uses_from(step, steps)));
    }
    return problem;
  }

 private:
  std::vector<int64_t> uses_from(int64_t step, int64_t steps) {
    std::vector<int64_t> uses;
    for (; step < steps && uses.size() < 4; step += 1 + below(below(3) == 0 ? steps : 3))
      uses.push_back(step);
    return uses;
  }

  std::mt19937 random_;
};

TEST(Windows, ReservingThemChangesNoPrefetchAndNotTheLedger) {
  constexpr int64_t budget = 900;
  const auto prefetched = [](const Problem& problem) {
    Draft draft(problem, std::vector<bool>(problem.tensors.size()));
    draft.prefetch(budget);
    return draft.plan();
  };
  int prefetches = 0;
  for (unsigned seed = 0; seed < 200; ++seed) {
    Problem problem = RandomProblem(seed).make(false);
    problem.fills_windows_ahead = false;
    const TierPlan before = prefetched(problem);
    const int64_t tensors = std::ssize(problem.tensors);
    // Each window takes all the space that its step has left.
    std::vector<int64_t> room(problem.steps.size(), budget);
    for (const Stay& stay : before.stays) {
      prefetches += stay.arrival == Arrival::prefetched ? 1 : 0;
      for (int64_t step = stay.start; step < stay.end; ++step)
        room[step] -= problem.tensors[stay.tensor].size;
    }
    for (int64_t step = 0; step < std::ssize(room); step += 2)
      problem.tensors.push_back(window(std::max<int64_t>(room[step], 0), step));

    TierPlan after = prefetched(problem);
    std::erase_if(after.stays, [&](const Stay& stay) { return stay.tensor >= tensors; });
    ASSERT_EQ(after.stays, before.stays) << seed;
    ASSERT_EQ(after.ledger, before.ledger) << seed;
  }
  EXPECT_GT(prefetches, 1000);
}

TEST(Tiers, EveryCapacityFromTheLeastUpGivesAPlanThatPassesTheChecker) {
  for (unsigned seed = 0; seed < 150; ++seed) {
    SCOPED_TRACE(seed);
    RandomProblem random(seed);
    Problem problem = random.make(seed % 2 == 0);
    for (int i = 0; i < 5; ++i)
      problem.tensors.push_back(window(1 + random.below(100), random.below(std::ssize(problem.steps))));
    problem.prefetches = seed % 5 != 0;
    problem.fills_windows_ahead = seed % 3 != 0;
    problem.capacity = 0;
    const int64_t least = plan_tiers(problem).bytes();
    for (const int64_t spare : {int64_t{0}, random.below(100), random.below(2000)}) {
      problem.capacity = least + spare;
      ASSERT_NO_THROW(checked_plan(problem));
    }
  }
}

class Checker : public testing::Test {
 protected:
  void expect_fault(const std::string& fault) {
    EXPECT_THAT([&] { check_plan(problem, plan); }, FailsWith(fault));
  }
  void SetUp() override {
    problem.fills_windows_ahead = false;
    plan = checked_plan(problem);
  }

  enum : uint8_t { fetched, reserved, evicted, neighbour };
  Problem problem = streamed(14, 300,
                             {weight(100, {3}), window(50, 4), activation(150, {1, 13}),
                              activation(50, {2, 3}), activation(300, {8})});
  TierPlan plan;
};

TEST_F(Checker, FindsAnOverlap) {
  first_stay(plan, neighbour).offset = first_stay(plan, fetched).offset;
  expect_fault("overlaps another");
}

TEST_F(Checker, FindsABufferOutsideTheArena) {
  first_stay(plan, reserved).offset = 251;
  expect_fault("is over the capacity");
}

TEST_F(Checker, CountsResidentWeights) {
  plan.is_resident[fetched] = true;
  expect_fault("its peak of 400 bytes is over the capacity");
}

TEST_F(Checker, FindsACopyThatStartsTooLate) {
  first_stay(plan, fetched).start = 3;
  expect_fault("tensor 0 arrives late");
}

TEST_F(Checker, FindsAUseWithNoStay) {
  std::erase_if(plan.stays, [](const Stay& stay) { return stay.tensor == fetched; });
  expect_fault("tensor 0 is not in fast memory at a use");
}

TEST_F(Checker, FindsAValueThatIsDroppedWithNoEviction) {
  first_stay(plan, evicted).is_evicted = false;
  expect_fault("tensor 2 is fetched before it is evicted");
}

TEST_F(Checker, FindsACopyThatAJumpMayPass) {
  problem.steps[3].block_start = 3;
  expect_fault("tensor 0 is fetched by a step that may not run");
}

TEST_F(Checker, FindsAReservedWindowThatIsBilled) {
  plan.ledger[3] += 0.5;
  expect_fault("does not add up");
}

TEST_F(Checker, FindsAWindowThatIsHeldTooLong) {
  --first_stay(plan, reserved).start;
  expect_fault("tensor 1 holds space before it needs it");
  ++first_stay(plan, reserved).start;
  ++first_stay(plan, reserved).end;
  expect_fault("tensor 1 is a window that outlives its use");
}

}  // namespace
}  // namespace heddle::memory
