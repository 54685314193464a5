#pragma once

#include "tir/compute.h"
#include "tir/rewrite.h"
#include "topi/rules/cpu.h"
#include "tune/task.h"

namespace heddle::tuning {

/// `y = a + b`, split by the parameter "width". Its default is 1.
inline Task sum_task(const tir::Expr& size, const std::vector<int64_t>& widths,
                     const std::string& name = "y") {
  const tir::Tensor a(name + "_a", DType::f32, {size});
  const tir::Tensor b(name + "_b", DType::f32, {size});
  const tir::Tensor y = tir::compute(name, {size}, [&](const tir::Indices& i) { return a(i) + b(i); });
  return {Schedule(tir::make_func(name, {a, b}, {y})),
          [=](Schedule& s) { s.split(s.loops(name)[0], s.choose("width", 1, widths)); }};
}

/// The "width" that a function of `sum_task` was scheduled with.
inline int64_t width_of(const tir::Func& scheduled) {
  return scheduled.body[0].as<tir::For>()->body[0].as<tir::For>()->extent.int_value();
}

/// `x @ w` with constant weights, under the default CPU rule.
inline Task matmul_task(const tir::Expr& rows, int64_t depth, int64_t columns, const Target& target) {
  const tir::Tensor x("x", DType::f32, {rows, depth});
  const tir::Tensor w("w", DType::f32, {depth, columns});
  const tir::Axis k = tir::make_axis("k", depth);
  const tir::Tensor y = tir::reduce("y", {rows, columns}, {k}, tir::sum_of(DType::f32),
                                    [&](const tir::Indices& i) { return x(i[0], k.var) * w(k.var, i[1]); });
  const topi::Freedoms freedoms{.constant_inputs = {"w"}};
  return {Schedule(tir::make_func("matmul", {x, w}, {y})),
          [=](Schedule& s) { topi::schedule_for_cpu(s, target, freedoms); }, freedoms};
}

}  // namespace heddle::tuning
