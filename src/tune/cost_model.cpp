#include "tune/cost_model.h"

#include <algorithm>
#include <cmath>

#include "support/containers.h"
#include "tune/analytic_model.h"

namespace heddle::tuning {
namespace {

constexpr size_t fewest_examples = 8;
constexpr size_t most_examples = 1500;
/// How much slower a bad candidate is does not matter, and must not draw the trees away from the good ones.
constexpr double worst_log_ratio = 0.3;

/// The default is the rule's own best guess, so a predicted gain is believed less than a predicted loss.
double prior(const Features& features) {
  const double predicted = analytic_log_ratio(features);
  return std::clamp(predicted * (predicted < 0 ? 0.25 : 0.5), -worst_log_ratio, worst_log_ratio);
}

}  // namespace

void CostModel::learn(const Trial& trial) {
  const bool has_run = trial.timing.outcome == runtime::trials::Outcome::ok;
  const double log_ratio =
      has_run ? std::min(std::log(trial.timing.ratio), worst_log_ratio) : worst_log_ratio;
  examples_.push_back(trial.features);
  residuals_.push_back(static_cast<float>(log_ratio - prior(trial.features)));
  weights_.push_back(log_ratio < 0 ? 2 : 1);
  ++unseen_;
}

std::vector<double> CostModel::predict(const std::vector<Features>& candidates) {
  if (unseen_ >= std::max(fewest_examples, examples_.size() / 16) && !BoostedTrees::absence()) train();
  std::vector<double> predictions = map_to_vector(candidates, prior);
  if (!trees_ || candidates.empty()) return predictions;
  const std::vector<float> residuals = trees_->predict(to_table(candidates));
  for (size_t i = 0; i < predictions.size(); ++i) predictions[i] += residuals.at(i);
  return predictions;
}

void CostModel::train() {
  const auto keep_latest = [](auto& list) {
    list.erase(list.begin(), list.end() - std::min<ptrdiff_t>(std::ssize(list), most_examples));
  };
  keep_latest(examples_);
  keep_latest(residuals_);
  keep_latest(weights_);
  unseen_ = 0;
  columns_.clear();
  for (const Features& example : examples_) {
    for (const auto& [name, value] : example) columns_.try_emplace(name, columns_.size());
  }
  trees_.reset();
  if (!columns_.empty()) trees_.emplace(to_table(examples_), residuals_, weights_);
}

Table CostModel::to_table(const std::vector<Features>& rows) const {
  constexpr double largest = 1e6;  // Features may come from a file, and XGBoost refuses infinities.
  Table table{rows.size(), columns_.size(), std::vector<float>(rows.size() * columns_.size(), NAN)};
  for (size_t row = 0; row < rows.size(); ++row) {
    for (const auto& [name, value] : rows[row]) {
      if (const auto column = columns_.find(name); column != columns_.end())
        table.cells[row * table.columns + column->second] =
            static_cast<float>(std::clamp(value, -largest, largest));
    }
  }
  return table;
}

}  // namespace heddle::tuning
