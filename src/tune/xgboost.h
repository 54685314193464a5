#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace heddle::tuning {

/// Numbers in rows of equal length. NaN stands for one that is missing.
struct Table {
  size_t rows = 0;
  size_t columns = 0;
  std::vector<float> cells;
};

/// Gradient-boosted regression trees. XGBoost is opened at run time, so that only tuning needs it, or the
/// OpenMP that it brings.
class BoostedTrees {
 public:
  /// What to tell the user, if the library cannot be opened.
  static const std::optional<std::string>& absence();

  BoostedTrees(const Table& examples, const std::vector<float>& labels, const std::vector<float>& weights);
  std::vector<float> predict(const Table& table) const;

 private:
  std::shared_ptr<void> booster_;
};

}  // namespace heddle::tuning
