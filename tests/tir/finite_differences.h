#pragma once

#include <fmt/format.h>

#include <functional>
#include <utility>

#include "support/containers.h"
#include "tir/autodiff/autodiff.h"
#include "tir/interpreter.h"
#include "tir/printer.h"
#include "tir/procedures.h"

namespace heddle::tir {

inline std::vector<Array> picked(const std::vector<Array>& arrays, const std::vector<size_t>& positions) {
  return map_to_vector(positions, [&](size_t i) { return arrays[i]; });
}

inline std::vector<Array> random_like(const std::vector<Array>& arrays, std::mt19937& random) {
  return map_to_vector(arrays, [&](const Array& array) {
    const Array like(array.dtype(), array.shape());
    for (int64_t i = 0; i < like.size(); ++i)
      write_float(like, i, std::uniform_real_distribution(-1.0, 1.0)(random));
    return like;
  });
}

inline double dot(const std::vector<Array>& a, const std::vector<Array>& b) {
  double sum = 0;
  for (size_t n = 0; n < a.size(); ++n) {
    for (int64_t i = 0; i < a[n].size(); ++i) sum += read_float(a[n], i) * read_float(b[n], i);
  }
  return sum;
}

inline std::vector<Array> moved(std::vector<Array> inputs, const std::vector<size_t>& wrt,
                                const std::vector<Array>& direction, double step) {
  for (size_t n = 0; n < wrt.size(); ++n) {
    const Array start = std::exchange(inputs[wrt[n]], Array(direction[n].dtype(), direction[n].shape()));
    for (int64_t i = 0; i < start.size(); ++i)
      write_float(inputs[wrt[n]], i, read_float(start, i) + step * read_float(direction[n], i));
  }
  return inputs;
}

using Run = std::function<std::vector<Array>(const Func&, const std::vector<Array>&)>;

/// Compares both modes, as `run` runs them, with a central difference along a random direction. Empty if they
/// agree.
inline std::string disagreement(const Func& func, const std::vector<size_t>& wrt, const Run& run) {
  constexpr double step = 1e-6;
  std::mt19937 random(3);  // NOLINT(bugprone-random-generator-seed)
  const Differentiation what{wrt, float_positions(func.outputs)};
  const std::vector<Array> inputs = inputs_for_procedure(func);
  const std::vector<Array> tangents = random_like(picked(inputs, wrt), random);
  const std::vector<Array> cotangents = random_like(picked(interpret(func, inputs), what.of), random);
  const auto loss_at = [&](double distance) {
    return dot(cotangents, picked(interpret(func, moved(inputs, wrt, tangents, distance)), what.of));
  };
  const double expected = (loss_at(step) - loss_at(-step)) / (2 * step);
  const double forward = dot(cotangents, run(jvp(func, what), concatenate(inputs, tangents)));
  const double reverse = dot(tangents, run(vjp(func, what), concatenate(inputs, cotangents)));
  const double scale = 1 + std::abs(expected);
  if (std::abs(forward - expected) < 1e-6 * scale && std::abs(reverse - forward) < 1e-11 * scale) return "";
  return fmt::format("difference {}, forward {}, reverse {} for\n{}", expected, forward, reverse,
                     to_text(func));
}

}  // namespace heddle::tir
