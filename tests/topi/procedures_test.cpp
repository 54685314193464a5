// The interpreter catches what generated code would not: a stray access, or a read of what was never written.

#include <algorithm>
#include <numeric>
#include <random>

#include "topi/detection.h"
#include "topi/determinant.h"
#include "topi/random.h"
#include "topi/scan.h"
#include "topi/scatter.h"
#include "topi/selection.h"
#include "topi/sort.h"
#include "topi/tensors.h"

namespace heddle::topi {
namespace {

class Procedures : public DefinitionTest {
 protected:
  /// Whole numbers from -9 to 9, so that many are equal.
  Tensor digits(const Ints& shape, DType dtype = DType::f64) {
    return filled(shape, [](double i) { return std::trunc(9.9 * std::sin(1 + i * i)); }, dtype);
  }
};

TEST_F(Procedures, SortingIsStableForEveryLengthAndCount) {
  for (const auto& [length, count] : std::vector<std::pair<int64_t, int64_t>>{
           {1, 1}, {16, 0}, {17, 17}, {33, 20}, {100, 100}, {129, 70}, {257, 1}, {600, 5}}) {
    const Tensor x = digits({length});
    const Numbers elements = run(x);
    Numbers expected(length);
    std::iota(expected.begin(), expected.end(), 0);
    std::ranges::stable_sort(expected, std::greater(),
                             [&](double i) { return elements[static_cast<size_t>(i)]; });
    expected.resize(count);
    EXPECT_EQ(run(top_positions(*this, x, 0, count, Extreme::greatest)), expected)
        << count << " of " << length;
  }
}

TEST_F(Procedures, NanSortsLastAndTheZerosAreEqual) {
  const Tensor x = given({6}, {NAN, 0.0, INFINITY, -0.0, -INFINITY, -1}, DType::f16);
  EXPECT_EQ(run(top_positions(*this, x, 0, 6, Extreme::least)), (Numbers{4, 5, 1, 3, 2, 0}));
}

TEST_F(Procedures, ALongScanCarriesAcrossBlocks) {
  const Tensor x = digits({1041});
  Numbers expected = run(x);
  std::exclusive_scan(expected.rbegin(), expected.rend(), expected.rbegin(), 0.0);
  EXPECT_EQ(run(cumulative_sum(*this, x, 0, {.exclusive = true, .reverse = true})), expected);
}

TEST_F(Procedures, NonzeroFindsEveryElementInOrder) {
  const Tensor x = digits({700});
  const Numbers elements = run(x);
  Numbers expected;
  for (int i = 0; i < 700; ++i) {
    if (elements[i] != 0) expected.push_back(i);
  }
  EXPECT_EQ(run(nonzero(*this, x)), expected);
}

TEST_F(Procedures, UniqueComparesWholeSlices) {
  const Tensor x = given({4, 2}, {1, 5, 1, 2, 0, 9, 1, 2});
  const Unique found = unique(*this, x, 0, UniqueOrder::first_occurrence);
  EXPECT_EQ(run(found.values), (Numbers{1, 5, 1, 2, 0, 9}));
  EXPECT_EQ(run(found.inverse), (Numbers{0, 1, 2, 1}));
  EXPECT_EQ(run(found.counts), (Numbers{1, 2, 1}));
}

TEST_F(Procedures, ALargeScatterMergesEveryUpdate) {
  const Tensor x = digits({300});
  const Tensor indices = digits({250}, DType::i64);
  const Tensor updates = counting({250});
  Numbers sums = run(x);
  Numbers lasts = sums;
  for (int64_t k = 0; k < 250; ++k) {
    const auto target = static_cast<size_t>(at(indices, {k}) + 300) % 300;
    sums[target] += lasts[target] = static_cast<double>(k);
  }
  EXPECT_EQ(run(scatter_elements(*this, x, indices, updates, 0, Merge::add)), sums);
  EXPECT_EQ(run(scatter_elements(*this, x, indices, updates, 0, Merge::replace)), lasts);
}

TEST_F(Procedures, OnlyAKeptBoxSuppresses) {
  // The second box overlaps both others, which do not overlap each other enough.
  const Tensor boxes = given({1, 3, 4}, {0, 0, 1, 4, 0, 1, 1, 5, 0, 2, 1, 6});
  const Tensor scores = given({1, 1, 3}, {3, 2, 1});
  EXPECT_EQ(run(suppress_overlaps(*this, boxes, scores, {.most_per_class = 9, .most_overlap = 0.5})),
            (Numbers{0, 0, 0, 0, 0, 2}));
}

TEST_F(Procedures, ADeterminantPivotsPastZeros) {
  const Tensor x = given({2, 3, 3}, {0, 2, 0, 3, 0, 0, 0, 0, 5, 0, 1, 2, 0, 3, 4, 0, 5, 6});
  EXPECT_THAT(run(determinant(*this, x)), Near({-30, 0}));
}

TEST_F(Procedures, TheTwisterIsTheStandardOne) {
  std::mt19937 standard(7);
  Numbers expected(400);
  for (double& draw : expected) {
    draw = static_cast<double>(standard() >> 5) * 0x1p-27;
    draw += static_cast<double>(standard() >> 6) * 0x1p-53;
  }
  EXPECT_EQ(run(twister_draws(*this, {400}, 7)), expected);
}

}  // namespace
}  // namespace heddle::topi
