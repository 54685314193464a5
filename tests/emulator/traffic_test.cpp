#include "emulator/traffic.h"

#include <gtest/gtest.h>

namespace heddle::emulator {
namespace {

constexpr LaneMask warp = low_bits(32);
constexpr LaneMask wavefront = low_bits(64);

LaneAddresses strided(int64_t stride, int period = max_lanes, uint64_t start = 1 << 20) {
  LaneAddresses addresses{};
  for (int lane = 0; lane < max_lanes; ++lane) addresses[lane] = start + lane % period * stride;
  return addresses;
}

TEST(Sectors, CountsEachOnceInAnyOrder) {
  EXPECT_EQ(count_sectors(strided(4), warp), 4);
  EXPECT_EQ(count_sectors(strided(4, max_lanes, 4), warp), 5);
  EXPECT_EQ(count_sectors(strided(-64), wavefront), 64);
  EXPECT_EQ(count_sectors(strided(32, 3), warp), 3);
  EXPECT_EQ(count_sectors(strided(32), 0b101), 2);
}

TEST(BankConflicts, AreTheExtraWordsOfTheBusiestBank) {
  EXPECT_EQ(count_bank_conflicts(strided(4), warp, 4), 0);
  EXPECT_EQ(count_bank_conflicts(strided(8), warp, 4), 1);
  EXPECT_EQ(count_bank_conflicts(strided(128), warp, 4), 31);
  EXPECT_EQ(count_bank_conflicts(strided(132), warp, 4), 0);
}

TEST(BankConflicts, SpareLanesThatShareAWord) {
  EXPECT_EQ(count_bank_conflicts(strided(0), warp, 4), 0);
  EXPECT_EQ(count_bank_conflicts(strided(1), warp, 1), 0);
  EXPECT_EQ(count_bank_conflicts(strided(128, 2), warp, 4), 1);
}

TEST(BankConflicts, ArePerPhaseOf128Bytes) {
  EXPECT_EQ(count_bank_conflicts(strided(4), wavefront, 4), 0);
  EXPECT_EQ(count_bank_conflicts(strided(8), warp, 8), 0);
  EXPECT_EQ(count_bank_conflicts(strided(16), warp, 16), 0);
  EXPECT_EQ(count_bank_conflicts(strided(32), warp, 16), 4);
}

TEST(BankConflicts, PairDistantLanesWhereAWavefrontReads16Bytes) {
  EXPECT_EQ(count_bank_conflicts(strided(16), wavefront, 16, true), 0);
  EXPECT_EQ(count_bank_conflicts(strided(128), 0b1'0001, 16, true), 0);
  EXPECT_EQ(count_bank_conflicts(strided(128), lane_bit(0) | lane_bit(20), 16, true), 1);
  EXPECT_EQ(count_bank_conflicts(strided(128), lane_bit(44) | lane_bit(56), 16, true), 1);
}

}  // namespace
}  // namespace heddle::emulator
