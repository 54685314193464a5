#include "tune/xgboost.h"

#include <cmath>
#include <cstdint>
#include <cstdlib>
#include <functional>
#include <future>

#include "codegen/toolkits.h"
#include "support/error.h"
#include "support/shared_library.h"

namespace heddle::tuning {
namespace {

constexpr int rounds = 30;

SharedLibrary open_library() {
  std::vector<std::string> names{"libxgboost.so.0", "libxgboost.so"};
  for (const std::filesystem::path& packages : codegen::python_package_folders())
    names.push_back(packages / "xgboost/lib/libxgboost.so");
  if (const char* pinned = std::getenv("HEDDLE_XGBOOST")) names = {pinned};
  return SharedLibrary(names);
}

/// The part of the C interface that has been the same since version 1.1.
struct Library {
  SharedLibrary file = open_library();
  bool is_complete = true;

  template <class Function>
  Function* find(const char* name) {
    void* address = file.find(name);
    is_complete &= address != nullptr;
    return reinterpret_cast<Function*>(address);
  }
  template <class... Args>
  using Call = int(Args...);

  const char* (*last_error)() = find<const char*()>("XGBGetLastError");
  Call<const float*, uint64_t, uint64_t, float, void**, int>* create_matrix =
      find<Call<const float*, uint64_t, uint64_t, float, void**, int>>("XGDMatrixCreateFromMat_omp");
  Call<void*, const char*, const float*, uint64_t>* set_info =
      find<Call<void*, const char*, const float*, uint64_t>>("XGDMatrixSetFloatInfo");
  Call<void*>* free_matrix = find<Call<void*>>("XGDMatrixFree");
  Call<void* const*, uint64_t, void**>* create_booster =
      find<Call<void* const*, uint64_t, void**>>("XGBoosterCreate");
  Call<void*, const char*, const char*>* set_parameter =
      find<Call<void*, const char*, const char*>>("XGBoosterSetParam");
  Call<void*, int, void*>* boost = find<Call<void*, int, void*>>("XGBoosterUpdateOneIter");
  Call<void*, void*, int, unsigned, int, uint64_t*, const float**>* predict =
      find<Call<void*, void*, int, unsigned, int, uint64_t*, const float**>>("XGBoosterPredict");
  Call<void*>* free_booster = find<Call<void*>>("XGBoosterFree");
};

const Library& xgboost() {
  static const Library library;
  return library;
}

void check(int status) {
  if (status != 0) fail("XGBoost failed: {}", xgboost().last_error());
}

std::shared_ptr<void> to_matrix(const Table& table) {
  void* matrix = nullptr;
  check(xgboost().create_matrix(table.cells.data(), table.rows, table.columns, NAN, &matrix, /*threads=*/1));
  return {matrix, xgboost().free_matrix};
}

/// OpenMP's settings, and its helpers, belong to the thread that uses it. So they go when this one does: none
/// spins beside a measurement, and the caller's own OpenMP is left as it was.
void on_a_passing_thread(const std::function<void()>& work) { std::async(std::launch::async, work).get(); }

}  // namespace

const std::optional<std::string>& BoostedTrees::absence() {
  static const std::optional<std::string> advice =
      xgboost().is_complete
          ? std::nullopt
          : std::optional<std::string>(
                "XGBoost was not found, so only the analytic model guides the search; install "
                "Debian's libxgboost0 or PyPI's xgboost-cpu, or name the library in HEDDLE_XGBOOST");
  return advice;
}

BoostedTrees::BoostedTrees(const Table& examples, const std::vector<float>& labels,
                           const std::vector<float>& weights) {
  on_a_passing_thread([&] {
    const std::shared_ptr<void> owner = to_matrix(examples);
    void* matrix = owner.get();
    check(xgboost().set_info(matrix, "label", labels.data(), labels.size()));
    check(xgboost().set_info(matrix, "weight", weights.data(), weights.size()));
    void* booster = nullptr;
    check(xgboost().create_booster(&matrix, 1, &booster));
    booster_ = {booster, xgboost().free_booster};
    for (const auto& [name, value] : {std::pair{"nthread", "1"},
                                      {"verbosity", "0"},
                                      {"tree_method", "exact"},
                                      {"base_score", "0"},
                                      {"max_depth", "5"},
                                      {"eta", "0.2"},
                                      {"min_child_weight", "2"},
                                      {"colsample_bytree", "0.6"}})
      check(xgboost().set_parameter(booster, name, value));
    for (int round = 0; round < rounds; ++round) check(xgboost().boost(booster, round, matrix));
  });
}

std::vector<float> BoostedTrees::predict(const Table& table) const {
  std::vector<float> predictions;
  on_a_passing_thread([&] {
    uint64_t count = 0;
    const float* first = nullptr;
    check(xgboost().predict(booster_.get(), to_matrix(table).get(), 0, 0, 0, &count, &first));
    predictions.assign(first, first + count);
  });
  return predictions;
}

}  // namespace heddle::tuning
