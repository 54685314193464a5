#pragma once

#include <gmock/gmock.h>

#include <cmath>

#include "runtime/executor.h"
#include "runtime/ranks/collectives.h"
#include "support/dtype.h"

namespace heddle::runtime {

using Rows = std::vector<std::vector<double>>;

/// What each of four ranks gets from one collective on its row of `operands`.
inline Rows exchange_rows(const Collective& collective, DType dtype, const Rows& operands,
                          const std::function<std::unique_ptr<Machine>()>& make_machine) {
  const int64_t count = std::ssize(operands[0]);
  const Executable executable(
      Program{.inputs = {{"x", dtype, {count}}},
              .outputs = {{"y", dtype, {result_count(collective, count)}}},
              .steps = {Exchange{collective, {Space::input, 0}, {Space::output, 0}, dtype, count}},
              .dims = {{"rank", 0, 3}},
              .partition = Partition{.ranks = 4}});
  Rows results(operands.size());
  run_ranks_as_threads(4, [&](Transport& transport) {
    const int rank = transport.rank();
    const Array x(dtype, {count});
    for (int64_t i = 0; i < count; ++i) {
      is_float(dtype) ? write_float(x, i, operands[rank][i])
                      : write_int(x, i, std::llround(operands[rank][i]));
    }
    const Arrays inputs{{"x", x}};
    Arrays outputs;
    Executor executor(make_machine());
    executor.prepare(executable, inputs, outputs, rank);
    executor.run(nullptr, &transport);
    const Array& y = outputs.at("y");
    for (int64_t i = 0; i < y.size(); ++i)
      results[rank].push_back(is_float(dtype) ? read_float(y, i) : static_cast<double>(read_int(y, i)));
  });
  return results;
}

/// The groups are neither neighbours nor in order.
inline void expect_every_collective_to_work(const std::function<std::unique_ptr<Machine>()>& make_machine) {
  using enum CollectiveKind;
  const std::vector<std::vector<int32_t>> pairs{{0, 2}, {3, 1}};
  const Rows x{{1, 2}, {3, 4}, {5, -6}, {7, 8}};
  for (const DType dtype : {DType::f32, DType::i64, DType::i16}) {
    SCOPED_TRACE(name_of(dtype));
    const auto run = [&](const Collective& collective) {
      return exchange_rows(collective, dtype, x, make_machine);
    };
    EXPECT_EQ(run({all_gather, {}, pairs}), (Rows{{1, 2, 5, -6}, {7, 8, 3, 4}, {1, 2, 5, -6}, {7, 8, 3, 4}}));
    EXPECT_EQ(run({all_to_all, {}, pairs}), (Rows{{1, 5}, {8, 4}, {2, -6}, {7, 3}}));
    EXPECT_EQ(run({reduce_scatter, Reduction::sum, pairs}), (Rows{{6}, {12}, {-4}, {10}}));
    EXPECT_EQ(run({all_reduce, Reduction::product, pairs}), (Rows{{5, -12}, {21, 32}, {5, -12}, {21, 32}}));
    // With fewer elements than members.
    EXPECT_EQ(run({all_reduce, Reduction::sum, {{0, 1, 2, 3}}}), Rows(4, {16, 8}));
    EXPECT_EQ(run({all_reduce, Reduction::min, {{0, 1, 2, 3}}}), Rows(4, {1, -6}));
    EXPECT_EQ(run({all_reduce, Reduction::max, {{0, 1, 2, 3}}}), Rows(4, {7, 8}));
    EXPECT_EQ(run({permute, {}, {{0, 3}, {3, 1}, {2, 2}}}), (Rows{{0, 0}, {7, 8}, {5, -6}, {1, 2}}));
  }
  for (const auto& row : exchange_rows({all_reduce, Reduction::max, {{0, 1, 2, 3}}}, DType::f32,
                                       {{1}, {NAN}, {3}, {2}}, make_machine))
    EXPECT_TRUE(std::isnan(row[0]));
}

}  // namespace heddle::runtime
