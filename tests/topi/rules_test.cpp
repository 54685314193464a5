#include "schedule/lower.h"
#include "schedule/random_schedule.h"
#include "support/property.h"
#include "support/testing.h"
#include "tir/arrays.h"
#include "tir/printer.h"
#include "tir/rewrite.h"
#include "topi/convolution.h"
#include "topi/elementwise.h"
#include "topi/matmul.h"
#include "topi/movement.h"
#include "topi/normalization.h"
#include "topi/pooling.h"
#include "topi/reduction.h"
#include "topi/rules/cpu.h"
#include "topi/rules/patterns.h"
#include "topi/winograd.h"

namespace heddle::topi {
namespace {

using schedule::Schedule;

/// Machines as the rules see them. Tiny caches bring out the blocking at sizes that the interpreter can run.
Target random_target() {
  Target target = pick<Target>({{.vector_bytes = 32},
                                {.vector_bytes = 64, .vector_registers = 32},
                                {.vector_bytes = 16, .vector_registers = 32, .multiply_adds_in_flight = 16}});
  if (pick(0, 1) == 1) target.l2_bytes = 4 * (target.l1_bytes = 256);
  return target;
}

int64_t allocated_elements(const tir::Func& lowered, const std::string& buffer) {
  int64_t elements = -1;
  walk(lowered.body, [&](const tir::Stmt& stmt) {
    const auto* allocate = stmt.as<tir::Allocate>();
    if (allocate != nullptr && allocate->buffer.name() == buffer)
      elements = typical_size(allocate->buffer.shape());
  });
  if (elements < 0) fail("{} is not allocated", buffer);
  return elements;
}

/// Schedules `func` with random layouts and freedoms, and compares the lowered loops with the plain ones.
void check_default_schedule(const tir::Func& func) {
  Schedule s(func);
  Freedoms freedoms;
  for (const Tensor& input : func.inputs) {
    const int choice = pick(0, 2);
    if (choice == 1) freedoms.constant_inputs.push_back(input.name());
    if (choice != 2 || input.rank() < 2) continue;
    s.transform_layout(input.name(), tir::make_index_map(input.rank(), [&](Indices i) {
                         std::rotate(i.end() - std::min(input.rank(), 3),
                                     i.end() - std::min(input.rank(), 3) + 1, i.end());
                         return i;
                       }));
  }
  if (pick(0, 1) == 1) freedoms.internal_outputs.push_back(func.outputs[0].name());
  RC_LOG() << to_text(s.func());
  const Target target = random_target();
  const Schedule before = s;
  schedule_for_cpu(s, target, freedoms);
  if (pick(0, 1) == 1) {
    schedule::Choices choices;
    for (const schedule::Parameter& parameter : s.parameters())
      choices[parameter.name] = pick(parameter.candidates);
    s = before;
    s.set_choices(choices);
    schedule_for_cpu(s, target, freedoms);
  }
  for (const Tensor& parameter : concatenate(func.inputs, func.outputs)) {
    const std::string& name = parameter.name();
    const bool is_free =
        contains(freedoms.constant_inputs, name) || contains(freedoms.internal_outputs, name);
    RC_ASSERT(is_free || s.layout_of(name).size() == before.layout_of(name).size());
  }
  RC_LOG() << to_text(s.trace()) << to_text(s.func());

  const tir::Func lowered = schedule::lower(s.func());
  for (const tir::Block* block : blocks_in(s.func().body)) {
    if (!match_contraction(*block)) continue;
    const int64_t accumulators = allocated_elements(lowered, written_buffers(*block)[0].name());
    RC_ASSERT(accumulators < target.vector_registers * target.vector_lanes(DType::f32));
  }

  const std::vector<int64_t> dims(func.dims.size(), pick(1, 8));
  const std::vector<Array> inputs = random_inputs(func, dims, true);
  const auto actual = interpret(lowered, tir::flattened(laid_out(inputs, func.inputs, s)), dims);
  RC_ASSERT(tir::difference(actual, laid_out(interpret(func, inputs, dims), func.outputs, s), 1e-4) == "");
}

class Chain {
 public:
  Tensor input(const Shape& shape) { return inputs_.emplace_back("x", DType::f32, shape); }
  tir::Func finish(const Tensor& result) const { return tir::make_func("chain", inputs_, {result}); }

  /// What fusion puts around an anchor.
  Tensor decorate(const Tensor& x) {
    Ints reversed;
    for (int axis = x.rank(); axis-- > 0;) reversed.push_back(axis);
    switch (x.rank() == 0 ? 0 : pick(0, 5)) {
      case 1: return x + input({x.shape().back()});
      case 2: return transpose(x, reversed);
      case 3: return flatten(x, 1) * input({1});
      case 4: return softmax(x, {pick(0, x.rank() - 1)});
      default: return x;
    }
  }

 private:
  std::vector<Tensor> inputs_;
};

Window random_window() {
  const auto axis = [] { return WindowAxis{pick(1, 3), pick(1, 2), 1, pick(0, 1), pick(0, 1)}; };
  return {axis(), axis()};
}

TEST(CpuRules, KeepMatmulsRight) {
  check_property(120, [] {
    Chain chain;
    const Tensor a = chain.decorate(chain.input({pick(1, 2), pick(1, 15), pick(1, 9)}));
    const Expr columns = pick(0, 3) == 0 ? pick(1, 4) : pick(5, 40);
    const Tensor b = pick(0, 1) == 0 ? chain.input({a.shape().back(), columns})
                                     : transpose(chain.input({columns, a.shape().back()}), {1, 0});
    check_default_schedule(chain.finish(chain.decorate(matmul(a, b))));
  });
}

TEST(CpuRules, KeepTheLongSumsOfWeightGradientsRight) {
  check_property(30, [] {
    Chain chain;
    const int rows = pick<int>({3, 17});
    const int columns = pick<int>({5, 17});
    const std::vector<Axis> summed{tir::make_axis("n", pick(1, 3)),
                                   tir::make_axis("t", pick(5, 12) * (rows < 9 ? 4 : 1))};
    const Tensor x = chain.input({summed[0].extent, summed[1].extent + 1, rows});
    const Tensor data = pick(0, 1) == 0 ? x : x * x;
    const Tensor dy = chain.input({summed[0].extent, summed[1].extent, columns});
    check_default_schedule(chain.finish(
        reduce("gradient", {columns, rows, 2}, summed, tir::sum_of(DType::f32), [&](const Indices& i) {
          return data(summed[0].var, summed[1].var + i[2], i[1]) * dy(summed[0].var, summed[1].var, i[0]);
        })));
  });
}

TEST(CpuRules, KeepConvolutionsAndPoolsRight) {
  check_property(120, [] {
    Chain chain;
    const int groups = pick<int>({1, 2, 9});
    const int channels = groups == 9 ? 1 : pick(1, 3);
    const Tensor x = chain.input({pick(1, 2), groups * channels, pick(3, 5), pick(3, 10)});
    const Window window = random_window();
    const auto weights = [&] {
      return chain.input(
          {groups * (groups == 9 ? 1 : pick(1, 10)), channels, window[0].size, window[1].size});
    };
    const Tensor y = pick(0, 3) == 3 ? average_pool(x, window, Rounding::floor, Divisor::with_padding)
                                     : conv(x, weights(), {}, window, groups);
    check_default_schedule(chain.finish(chain.decorate(y)));
  });
}

TEST(CpuRules, KeepWinogradRight) {
  check_property(12, [] {
    Chain chain;
    const Tensor x = chain.input({pick(1, 2), pick(2, 9), pick(3, 6), pick(4, 9)});
    const Tensor weights = chain.input({pick(2, 18), x.shape()[1], 3, 3});
    const tir::Func direct = chain.finish(conv(x, weights, {}, Window(2, {3, 1, 1, 1, pick(0, 1)}), 1));
    const auto is_sum = [](const tir::Block* block) { return block->combiner.has_value(); };
    const std::vector<const tir::Block*> blocks = blocks_in(direct.body);
    const Filtering filtering = match_filtering(**std::ranges::find_if(blocks, is_sum)).value();
    tir::Func padding = direct;
    padding.outputs = {filtering.data->buffer};
    const Tensor padded = call(padding, {x, weights})[0];

    const Array coefficients = filter_coefficients(pick<int>({2, 4}));
    const Tensor table("coefficients", DType::f32, tir::to_shape(coefficients.shape()));
    const Tensor filters = transform_filters(filtering, weights, table);
    const tir::Func tiled =
        tir::make_func("tiled", {x, weights, table}, {filter_in_tiles(filtering, padded, weights, filters)});
    const std::vector<Array> inputs = random_inputs(direct, {}, true);
    RC_ASSERT(tir::difference(interpret(tiled, concatenate(inputs, {coefficients})),
                              interpret(direct, inputs), 1e-4) == "");

    const Tensor y = filter_in_tiles(filtering, padded, weights, chain.input(filters.shape()));
    check_default_schedule(chain.finish(chain.decorate(y)));
  });
}

TEST(CpuRules, KeepTransposesRight) {
  check_property(20, [] {
    Chain chain;
    const Tensor x = chain.input({pick(1, 3), pick(30, 50), pick(30, 50)});
    check_default_schedule(chain.finish(transpose(x + chain.input({1}), pick<Ints>({{0, 2, 1}, {2, 0, 1}}))));
  });
}

TEST(CpuRules, KeepReductionsRight) {
  check_property(200, [] {
    Chain chain;
    const Tensor x = chain.decorate(chain.input({pick(1, 3), pick(1, 11), pick(1, 70)}));
    const int axis = pick(0, x.rank() - 1);
    const std::vector<Tensor> choices{softmax(x, {axis}), standardize(x, {axis}, 1e-2).result,
                                      sum(x, {0, x.rank() - 1}, Dims::drop), max(x, {axis}, Dims::keep),
                                      concat({x, x}, axis)};
    check_default_schedule(chain.finish(chain.decorate(pick(choices))));
  });
}

TEST(CpuRules, KeepTuplesAndSymbolicExtentsRight) {
  check_property(300, [] { check_default_schedule(schedule::random_func()); });
}

TEST(CpuRules, PoolingAlongChannelsIsContiguous) {
  Chain chain;
  const Tensor x = chain.input({1, 32, 20, 20});
  Schedule s(chain.finish(max_pool(x, {{3, 2, 1, 1, 1}, {3, 2, 1, 1, 1}}, Rounding::floor)));
  s.transform_layout("x", tir::permutation_map({0, 2, 3, 1}));
  schedule_for_cpu(s, {.vector_bytes = 32}, {.internal_outputs = {s.func().outputs[0].name()}});
  int vectors = 0;
  for_each_expr(schedule::lower(s.func()).body, [&](const Expr& expr) {
    for (const Expr& access : loads_in(expr)) {
      ASSERT_EQ(access->operands[0]->op, tir::Op::ramp) << to_text(access);
      ASSERT_EQ(access->operands[0]->operands[1], Expr(1)) << to_text(access);
      ++vectors;
    }
  });
  EXPECT_GT(vectors, 0);
}

TEST(CpuRules, AMatmulTileFillsTheRegisters) {
  const auto accumulators = [](const Target& target) {
    Chain chain;
    const Tensor a = chain.input({960, 64});
    Schedule s(chain.finish(matmul(a, chain.input({64, 960}))));
    schedule_for_cpu(s, target);
    return allocated_elements(schedule::lower(s.func()), "matmul_cache") / target.vector_lanes(DType::f32);
  };
  EXPECT_EQ(accumulators({.vector_bytes = 32, .vector_registers = 16}), 12);
  EXPECT_THAT(accumulators({.vector_bytes = 64, .vector_registers = 32}),
              testing::AllOf(testing::Ge(24), testing::Le(28)));
}

}  // namespace
}  // namespace heddle::topi
