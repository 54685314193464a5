#include "memory/offsets.h"

#include <gmock/gmock.h>

#include <algorithm>
#include <map>

#include "memory/occupancy.h"
#include "memory/problems.h"

namespace heddle::memory {
namespace {

int64_t planned_bytes(const std::vector<Lifetime>& buffers) {
  const std::vector<int64_t> offsets = plan_offsets(buffers);
  int64_t bytes = 0;
  for (size_t i = 0; i < buffers.size(); ++i) bytes = std::max(bytes, offsets[i] + buffers[i].size);
  return bytes;
}

TEST(Occupancy, FindsJustTheGapsThatHoldABuffer) {
  for (unsigned seed = 0; seed < 20; ++seed) {
    const std::vector<Lifetime> buffers = random_buffers(seed, 100, 5 + 5 * seed, 10);
    Occupancy occupancy(buffers);
    std::vector<int64_t> offsets;
    for (const Lifetime& buffer : buffers) {
      std::map<int64_t, int64_t> end_by_begin{{INT64_MAX, INT64_MAX}};
      for (size_t i = 0; i < offsets.size(); ++i) {
        if (share_a_step(buffers[i], buffer))
          end_by_begin[offsets[i]] = std::max(end_by_begin[offsets[i]], offsets[i] + buffers[i].size);
      }
      std::vector<std::pair<int64_t, int64_t>> expected;
      int64_t top = 0;
      for (const auto& [begin, end] : end_by_begin) {
        if (begin - top >= buffer.size) expected.emplace_back(top, begin);
        top = std::max(top, end);
      }
      std::vector<std::pair<int64_t, int64_t>> gaps;
      for (const auto& [begin, end] : occupancy.gaps_for(buffer)) gaps.emplace_back(begin, end);
      ASSERT_EQ(gaps, expected) << "seed " << seed << ", buffer " << offsets.size();
      occupancy.take(buffer, offsets.emplace_back(gaps[offsets.size() % gaps.size()].first));
    }
  }
}

TEST(LowerBound, IsThePeakOfLiveBytes) {
  EXPECT_EQ(lower_bound_bytes({}), 0);
  EXPECT_EQ(lower_bound_bytes(std::vector<Lifetime>{{0, 2, 64}, {1, 3, 128}, {2, 4, 256}}), 384);
}

TEST(PlanOffsets, ReusesBytesAtTheStepThatFreesThem) {
  EXPECT_THAT(plan_offsets(std::vector<Lifetime>{{0, 1, 64}, {1, 2, 64}}), testing::ElementsAre(0, 0));
}

TEST(PlanOffsets, GivesNoSpaceToBuffersThatNeedNone) {
  EXPECT_THAT(plan_offsets({}), testing::IsEmpty());
  EXPECT_THAT(plan_offsets(std::vector<Lifetime>{{0, 4, 64}, {1, 2, 0}, {2, 2, 64}}), testing::Each(0));
}

TEST(PlanOffsets, NeverOverlapsBuffersThatAreLiveTogether) {
  for (unsigned seed = 0; seed < 200; ++seed) {
    const std::vector<Lifetime> buffers = random_buffers(seed, 1 + seed, 1 + seed % 40);
    const std::vector<int64_t> offsets = plan_offsets(buffers, std::nullopt, {.steps = 1'000'000});
    for (size_t a = 0; a < buffers.size(); ++a) {
      ASSERT_EQ(offsets[a] % 64, 0);
      for (size_t b = 0; b < a; ++b) {
        const bool share_a_byte =
            offsets[a] < offsets[b] + buffers[b].size && offsets[b] < offsets[a] + buffers[a].size;
        ASSERT_FALSE(share_a_step(buffers[a], buffers[b]) && share_a_byte)
            << "seed " << seed << ", buffers " << a << " and " << b;
      }
    }
  }
}

TEST(PlanOffsets, ReachesTheLowerBoundOnALongChainOfResidualBlocks) {
  std::vector<Lifetime> buffers;
  for (int64_t step = 0; step < 21'000; step += 3) {
    buffers.insert(buffers.end(),
                   {{step, step + 4, 1024}, {step + 1, step + 3, 256}, {step + 2, step + 4, 256}});
  }
  EXPECT_EQ(planned_bytes(buffers), lower_bound_bytes(buffers));
}

TEST(PlanOffsets, ReachesTheLowerBoundWhenThousandsAreLiveAtOnce) {
  std::vector<Lifetime> buffers(20'000);
  for (int64_t i = 0; i < 20'000; ++i) buffers[i] = {i, 40'000 - i, 64 * (1 + i % 7)};
  EXPECT_EQ(planned_bytes(buffers), lower_bound_bytes(buffers));
}

TEST(PlanOffsets, StaysNearTheLowerBoundOnRandomProblems) {
  const std::vector<Lifetime> buffers = random_buffers(1, 20'000, 50);
  EXPECT_LE(planned_bytes(buffers), lower_bound_bytes(buffers) * 115 / 100);
}

}  // namespace
}  // namespace heddle::memory
