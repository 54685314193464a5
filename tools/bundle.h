#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "heddle/runtime.h"

/// A folder of compiled cases that the runtime alone can check and time.
namespace heddle::tools {

struct BundledCase {
  std::string name;
  std::string target;
  std::string torch;                  ///< The same work as a PyTorch expression over `x`, if there is one.
  std::vector<std::string> operands;  ///< The type of each of `x`: "f32[4,16]".
  std::string precision;
};

class BundleWriter {
 public:
  explicit BundleWriter(std::filesystem::path folder);

  /// An array may be shorter than the module's port along any axis. It then repeats, which keeps large cases
  /// small.
  void add(const BundledCase& entry, const Module& module, const Arrays& inputs, const Arrays& expected);
  /// Writes the list of cases and the script.
  void finish() const;

 private:
  std::filesystem::path folder_;
  std::vector<BundledCase> cases_;
};

/// Prints a line for each case, and throws if any fails.
void check_bundle(const std::filesystem::path& folder, const RunOptions& options,
                  const std::string& junit_path);

/// Throws, and says how, unless each of `expected` agrees with `actual`.
void require_same_outputs(const Arrays& actual, const Arrays& expected, std::string_view precision);

}  // namespace heddle::tools
