// The parts of the offset planner, each on its own.

#include "memory/search.h"

#include <gmock/gmock.h>

#include <algorithm>
#include <numeric>

#include "memory/bundles.h"
#include "memory/checker.h"
#include "memory/problems.h"
#include "memory/sections.h"
#include "memory/squeezer.h"

namespace heddle::memory {
namespace {

/// Drops the buffers in one by one.
std::vector<int64_t> piled_up(const std::vector<Lifetime>& buffers, const std::vector<size_t>& order) {
  std::vector<int64_t> offsets(buffers.size());
  for (size_t i = 0; i < order.size(); ++i) {
    for (const size_t under : std::span(order).first(i)) {
      if (share_a_step(buffers[order[i]], buffers[under]))
        offsets[order[i]] = std::max(offsets[order[i]], offsets[under] + buffers[under].size);
    }
  }
  return offsets;
}

std::vector<size_t> given_order(const std::vector<Lifetime>& buffers) {
  std::vector<size_t> order(buffers.size());
  std::iota(order.begin(), order.end(), 0);
  return order;
}

int64_t least_by_brute_force(const std::vector<Lifetime>& buffers) {
  std::vector<size_t> order = given_order(buffers);
  int64_t least = height_of(buffers, piled_up(buffers, order));
  while (least > lower_bound_bytes(buffers) && std::ranges::next_permutation(order).found)
    least = std::min(least, height_of(buffers, piled_up(buffers, order)));
  return least;
}

/// Four bytes are live at every step, yet no plan fits in four.
const std::vector<Lifetime> gapped{{0, 1, 2}, {0, 2, 2}, {1, 3, 1}, {1, 4, 1},
                                   {2, 3, 1}, {2, 4, 1}, {3, 5, 2}, {4, 5, 2}};

TEST(Sections, KeepWhichBuffersAreLiveTogether) {
  for (unsigned seed = 0; seed < 50; ++seed) {
    const std::vector<Lifetime> buffers = random_buffers(seed, 30, 1 + seed % 9);
    const std::vector<Lifetime> coarse = in_sections(buffers);
    for (size_t a = 0; a < buffers.size(); ++a) {
      for (size_t b = 0; b <= a; ++b)
        ASSERT_EQ(share_a_step(coarse[a], coarse[b]), share_a_step(buffers[a], buffers[b])) << seed;
    }
  }
}

TEST(Bundles, StackAndChainAgainAndAgain) {
  const Bundles bundles(std::vector<Lifetime>{{0, 2, 1}, {2, 5, 3}, {0, 2, 2}, {0, 5, 4}});
  ASSERT_EQ(bundles.lifetimes().size(), 1);
  EXPECT_THAT(bundles.unbundle(std::vector<int64_t>{10}), testing::ElementsAre(10, 10, 11, 13));
}

TEST(Bundles, KeepTheLoadAndGiveValidPlans) {
  for (unsigned seed = 0; seed < 50; ++seed) {
    const std::vector<Lifetime> buffers = random_buffers(seed, 60, 4, 3);
    const Bundles bundles(buffers);
    ASSERT_LT(bundles.lifetimes().size(), buffers.size());
    ASSERT_EQ(lower_bound_bytes(bundles.lifetimes()), lower_bound_bytes(buffers));
    const std::vector<int64_t> offsets = piled_up(bundles.lifetimes(), given_order(bundles.lifetimes()));
    check_offsets(buffers, bundles.unbundle(offsets), height_of(bundles.lifetimes(), offsets));
  }
}

TEST(Search, AgreesWithBruteForce) {
  std::vector<std::vector<Lifetime>> problems{gapped};
  for (unsigned seed = 0; seed < 300; ++seed) problems.push_back(random_buffers(seed, 7, 5, 4));
  ASSERT_GT(least_by_brute_force(gapped), lower_bound_bytes(gapped));
  for (const std::vector<Lifetime>& buffers : problems) {
    const int64_t least = least_by_brute_force(buffers);
    Search search(buffers);
    ASSERT_EQ(search.attempt(least - 1, INT32_MAX, {}), Search::Outcome::impossible);
    ASSERT_EQ(search.attempt(least, INT32_MAX, {}), Search::Outcome::found);
    check_offsets(buffers, search.offsets(), least);
  }
}

TEST(Search, GivesUpWhenItsChoicesRunOut) {
  const std::vector<Lifetime> buffers = random_buffers(0, 100, 20);
  EXPECT_EQ(Search(buffers).attempt(INT32_MAX, 10, {}), Search::Outcome::gave_up);
}

TEST(Squeezer, TakesAPoorPlanCloseToTheBound) {
  for (unsigned seed = 0; seed < 10; ++seed) {
    const std::vector<Lifetime> buffers = random_buffers(seed, 80, 25);
    const int64_t height = lower_bound_bytes(buffers) * 104 / 100;
    const auto offsets = Squeezer(buffers, piled_up(buffers, given_order(buffers))).squeeze(height, {});
    ASSERT_TRUE(offsets) << seed;
    check_offsets(buffers, *offsets, height);
  }
}

TEST(PlanOffsets, EndsOnceItHasProvedThatNothingIsLower) {
  EXPECT_EQ(height_of(gapped, plan_offsets(gapped, std::nullopt, {.steps = INT64_MAX})), 5);
  EXPECT_GT(height_of(gapped, plan_offsets(gapped, 4, {.steps = INT64_MAX})), 4);
}

TEST(PlanOffsets, GivesTheSamePlanEveryTimeWithoutADeadline) {
  const std::vector<Lifetime> buffers = random_buffers(3, 300, 100);
  const std::vector<int64_t> offsets = plan_offsets(buffers);
  EXPECT_LT(height_of(buffers, offsets),
            height_of(buffers, plan_offsets(buffers, std::nullopt, {.steps = 0})));
  EXPECT_EQ(plan_offsets(buffers), offsets);
}

}  // namespace
}  // namespace heddle::memory
