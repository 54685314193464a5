#pragma once

#include <optional>
#include <vector>

#include "tune/database.h"
#include "tune/xgboost.h"

namespace heddle::tuning {

/// Predicts how a candidate will compare with its kernel's default. It starts as the analytic model, and
/// trees learn that model's errors from the trials of every kernel, so what one teaches helps the next.
class CostModel {
 public:
  void learn(const Trial& trial);
  /// Logarithms of ratios of times.
  std::vector<double> predict(const std::vector<Features>& candidates);

 private:
  void train();
  Table to_table(const std::vector<Features>& rows) const;

  std::vector<Features> examples_;
  std::vector<float> residuals_;
  std::vector<float> weights_;
  size_t unseen_ = 0;  ///< Examples that came after the trees were grown.
  std::map<std::string, size_t> columns_;
  std::optional<BoostedTrees> trees_;
};

}  // namespace heddle::tuning
