#pragma once

#include <optional>
#include <string>
#include <vector>

#include "heddle/runtime.h"
#include "runtime/trials/bench.h"

namespace heddle::tuning {

/// The whole model with one line-up of schedules, and how long its kernels take in it.
class Contestant {
 public:
  /// Each launch's `schedule` holds its kernel's key.
  explicit Contestant(Module module) : module_(std::move(module)), report_(module_.report()) {}

  const Report& report() const { return report_; }
  /// Returns the outputs of a first run. The inputs must outlive this.
  Arrays start(const runtime::trials::Venue& venue, const Arrays& inputs);
  void take_turn();
  void forget_times() { rounds_.clear(); }

  /// Of all that kernel's launches in a run, or with no key, of every kernel's.
  double seconds(const std::optional<std::string>& key = std::nullopt) const;
  /// Pairs each of the kernel's `uses` in each round with the same of the default. The machine's speed
  /// changes within a run, and then only a few pairs are spoiled, where every sum over a run would be.
  runtime::trials::Timing against(const Contestant& by_default, const std::string& key, int64_t uses) const;

 private:
  /// A GPU may take several launches for one use.
  std::vector<double> seconds_of_each_use(const std::string& key, int64_t uses) const;

  Module module_;
  Report report_;
  std::optional<Context> context_;
  const Arrays* inputs_ = nullptr;
  std::vector<std::vector<double>> rounds_;  ///< By launch.
  bool is_quick_ = true;
};

}  // namespace heddle::tuning
