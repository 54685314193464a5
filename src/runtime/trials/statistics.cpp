#include "runtime/trials/statistics.h"

#include <algorithm>
#include <cmath>

namespace heddle::runtime::trials {

double median(std::vector<double> samples) {
  if (samples.empty()) return 0;
  std::ranges::sort(samples);
  return (samples[samples.size() / 2] + samples[(samples.size() - 1) / 2]) / 2;
}

Timing compare(std::span<const double> seconds, std::span<const double> default_seconds) {
  constexpr double tick = 1e-9;  // A clock may not see a launch at all.
  std::vector<double> ratios;
  for (size_t round = 0; round < std::min(seconds.size(), default_seconds.size()); ++round)
    ratios.push_back((seconds[round] + tick) / (default_seconds[round] + tick));
  if (ratios.empty()) return {};
  const double ratio = median(ratios);
  for (double& each : ratios) each = std::abs(each - ratio);
  // For normal noise, this turns the median deviation into the standard error of the median.
  const double error = 1.86 * median(ratios) / std::sqrt(static_cast<double>(ratios.size()));
  return {.ratio = ratio, .error = error, .rounds = std::ssize(ratios)};
}

bool is_clear_gain(const Timing& timing) {
  constexpr double least_gain = 0.005;
  return timing.outcome == Outcome::ok && timing.ratio + std::max(2 * timing.error, least_gain) < 1;
}

}  // namespace heddle::runtime::trials
