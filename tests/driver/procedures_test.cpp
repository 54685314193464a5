// Hand-written loops on every back end, against the interpreter. The emulator also looks for races.

#include "driver/run_kernel.h"
#include "schedule/lower.h"
#include "support/testing.h"
#include "tir/arrays.h"
#include "tir/parser.h"
#include "topi/rules/gpu.h"

namespace heddle::driver {
namespace {

using namespace tir;

class Procedures : public testing::TestWithParam<const char*> {
 protected:
  /// Runs the function once for each value of its symbolic extent, if it has one.
  void expect_right(const std::string& text, const std::vector<int64_t>& sizes = {}) const {
    const Func func = parse_func(text);
    schedule::Schedule s(func);
    if (target.is_gpu()) topi::schedule_for_gpu(s, target);
    const Kernel kernel(s.func(), target);
    for (size_t i = 0; i < std::max<size_t>(sizes.size(), 1); ++i) {
      const std::vector<int64_t> dims = sizes.empty() ? sizes : std::vector{sizes[i]};
      const std::vector<Array> inputs = random_inputs(func, dims);
      EXPECT_EQ(difference(run_kernel(kernel, target, inputs), interpret(func, inputs, dims)), "")
          << text << join(dims);
    }
  }

  const Target target = resolve_target(GetParam());
};

TEST_P(Procedures, TemporariesAndExtentsCarryDataBetweenNests) {
  expect_right(R"(func compact<n in 0..20000>(x: i32[n]) -> (y: i32[n]) {
    temporary count: i64[1]
    temporary kept: i32[n]
    temporary value: i32[]
    count[0] = 0
    for i in n {
      if i32(0) < x[i] {
        kept[count[0]] = x[i]
        count[0] = count[0] + 1
      }
    }
    parallel for i in n { y[i] = i32(-1) }
    parallel for i in count[0] {
      value[] = i32(0)
      for k in i64(kept[i]) - 2 { value[] = value[] + kept[i] }
      y[i] = y[i] + value[]
    }
  })",
               {0, 1, 700});
}

TEST_P(Procedures, AnExtentIsReadOnce) {
  expect_right(R"(func grow(x: i32[1]) -> (count: i64[1]) {
    count[0] = 40000 + i64(x[0])
    parallel for i in count[0] { for k in 9 { atomic_add count[0], k } }
  })");
}

TEST_P(Procedures, AScanIsSharedAlongItsOtherAxes) {
  expect_right(R"(func scan(x: f32[300, 5]) -> (y: f32[300, 5]) {
    for r in 300 { for t in 5 {
      block y(vr in 300 = r, opaque vt in 5 = t) { y[vr, vt] = x[vr, vt] + if_then_else(0 < vt, y[vr, vt - 1], 0.0) }
    } }
  })");
}

TEST_P(Procedures, LargeAllocationsLeaveTheStack) {
  expect_right(R"(func reverse<n in 1..3000000>(x: f32[9, n]) -> (y: f32[9, n]) {
    parallel for r in 9 {
      allocate row: f32[n] {
        for i in n { row[i] = x[r, i] }
        for i in n { y[r, i] = row[n - 1 - i] }
      }
    }
  })",
               {1, 37});
}

TEST_P(Procedures, ParallelLoopsInsideSerialOnesWaitForEachOther) {
  for (const char* bound : {"300", "30000"}) {
    expect_right(fmt::format(R"(func scan<n in 0..{}>(x: i32[3, n]) -> (y: i32[3, n]) {{
      parallel for r in 3 {{
        allocate next: i32[n] {{
          parallel for i in n {{ y[r, i] = x[r, i] }}
          for pass in 9 {{
            if shift_left(1, pass) < n {{
              parallel for i in n {{
                next[i] = y[r, i] + if_then_else(shift_left(1, pass) <= i, y[r, i - shift_left(1, pass)], i32(0))
              }}
              parallel for i in n {{ y[r, i] = next[i] }}
            }}
          }}
        }}
      }}
    }})",
                             bound),
                 {0, 5, 290});
  }
}

TEST_P(Procedures, BarriersOrderTheThreadsOfABlock) {
  for (const char* width : {"48", "n"}) {
    expect_right(
        fmt::format(
            R"(func rotate<n in 1..400>(x: f32[3, {0}], z: f32[n]) -> (y: f32[3, {0}], first: f32[3]) {{
      blocks for b in 3 {{
        allocate tile: f32[{0}] {{
          thread_x for t in {0} {{
            allocate own: f32[1] {{
              own[0] = x[b, t]
              for step in 3 {{
                tile[t] = own[0]
                barrier
                own[0] = own[0] + tile[(t + 7) % {0}]
                barrier
              }}
              y[b, t] = own[0]
            }}
          }}
          first[b] = tile[{0} - 1]
        }}
      }}
    }})",
            width),
        {1, 300});
  }
}

TEST_P(Procedures, EveryAtomicWorksUnderContention) {
  for (const std::string_view type : {"i32", "i64", "f32", "f64"}) {
    std::string updates;
    const std::array operations{"add", "min", "max", "and", "or", "xor"};
    const std::array orders{"relaxed", "acquire", "release", "acq_rel", "seq_cst"};
    const size_t rows = type.starts_with('f') ? 3 : operations.size();
    for (size_t row = 0; row < rows; ++row) {
      updates += fmt::format("atomic_{} y[{}, i64(bin[i]) + 4], x[i] * {}(i % 5) order {}\n",
                             operations.at(row), row, type, orders.at(row % orders.size()));
    }
    expect_right(fmt::format(
        R"(func bins(bin: i32[3000], z: f32[1], x: {0}[3000]) -> (y: {0}[{1}, 9], cell: {0}[3000], old: {0}[3000]) {{
      parallel for r in {1} {{ parallel for i in 9 {{ y[r, i] = {0}(i - 2) }} }}
      parallel for i in 3000 {{ cell[i] = {0}(i) }}
      parallel for i in 3000 {{
        {2}
        old[i] = atomic_exchange cell[2999 - i], x[i]
        old[i] = atomic_max cell[2999 - i], old[i]
      }}
    }})",
        type, rows, updates));
  }
}

TEST_P(Procedures, AnOrderedAtomicPublishesEarlierStores) {
  expect_right(R"(func last_one_sums(x: i32[600]) -> (total: i32[1]) {
    temporary done: i32[1]
    temporary squares: i32[600]
    done[0] = i32(0)
    parallel for i in 600 {
      allocate ticket: i32[1] {
        squares[i] = x[i] * x[i]
        ticket[0] = atomic_add done[0], i32(1) order acq_rel
        if ticket[0] == i32(599) {
          total[0] = i32(0)
          for k in 600 { total[0] = total[0] + squares[k] }
        }
      }
    }
  })");
}

using EmulatedProcedures = Procedures;

TEST_P(EmulatedProcedures, OneHalfOfAnOrderPublishesNothing) {
  for (const char* order : {"relaxed", "acquire", "release"}) {
    const std::string text =
        fmt::format(R"(func peek(x: i32[600]) -> (y: i32[600], done: i32[1], ticket: i32[600]) {{
      done[0] = i32(0)
      parallel for i in 600 {{
        y[i] = x[i]
        ticket[i] = atomic_add done[0], i32(1) order {}
        if ticket[i] == i32(599) {{ ticket[i] = y[0] }}
      }}
    }})",
                    order);
    EXPECT_THAT([&] { expect_right(text); }, FailsWith("data race")) << order;
  }
}

TEST_P(Procedures, ABlockMayWriteAtAnOffset) {
  expect_right(R"(func append<n in 0..40>(x: f32[3, n, 8]) -> (cache: f32[3, n + 2, 8]) {
    parallel for b in 3 { parallel for t in 2 { parallel for d in 8 { cache[b, t, d] = 0.0 } } }
    for b in 3 { for t in n { for d in 8 {
      block write(vb in 3 = b, vt in n = t, vd in 8 = d) { cache[vb, vt + 2, vd] = x[vb, vt, vd] }
    } } }
  })",
               {0, 1, 33});
}

TEST_P(Procedures, AnIndexIntoAnEmptyAxisFailsWithoutAnAccess) {
  for (const char* access :
       {"z[j] = x[checked_index(i64(at[0]), n), j]", "atomic_add y[checked_index(i64(at[0]), n), j], 1.0"}) {
    const Func func = parse_func(fmt::format(
        R"(func index<n in 0..1>(x: f32[n, 100000], at: i32[1]) -> (y: f32[n, 100000], z: f32[100000]) {{
      parallel for j in 100000 {{ {} }}
    }})",
        access));
    EXPECT_THAT([&] { run_kernel(Kernel(func, target), target, random_inputs(func, {0})); },
                FailsWith("out of range"));
  }
}

std::string test_name(const testing::TestParamInfo<const char*>& info) {
  return NameSupply().fresh(info.param);
}

INSTANTIATE_TEST_SUITE_P(, Procedures, testing::Values("cpu", "cuda:sm_90", "nvptx:sm_80", "rocm:gfx942"),
                         test_name);
INSTANTIATE_TEST_SUITE_P(, EmulatedProcedures, testing::Values("nvptx:sm_80", "rocm:gfx942"), test_name);

}  // namespace
}  // namespace heddle::driver
