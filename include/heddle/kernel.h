#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "heddle/runtime.h"

namespace heddle::tir {
struct Func;
}

/// Kernels written by hand in the loop IR, which docs/kernels.md describes. Link `Heddle::compiler`.
namespace heddle::kernel {

/// A function of the loop IR. It never changes, and copies share it.
class Kernel {
 public:
  /// These two are for Heddle's own functions.
  explicit Kernel(tir::Func func);
  const tir::Func& func() const { return *func_; }

  std::vector<ValueInfo> inputs() const;
  std::vector<ValueInfo> outputs() const;
  /// What `parse` reads.
  std::string to_text() const;

 private:
  std::shared_ptr<const tir::Func> func_;
};

Kernel parse(std::string_view text);

/// The inputs to differentiate with respect to. By default, all the float ones.
using Wrt = std::optional<std::vector<std::string>>;

/// Adds an input `<name>_cotangent` for each float output, and an output `<name>_grad` for each of `wrt`.
Kernel vjp(const Kernel& kernel, const Wrt& wrt = std::nullopt);
/// Adds an input `<name>_tangent` for each of `wrt`, and an output `<name>_tangent` for each float output.
Kernel jvp(const Kernel& kernel, const Wrt& wrt = std::nullopt);

struct BuildOptions {
  std::string target = "cpu";           ///< As in `CompileOptions`.
  std::map<std::string, int64_t> dims;  ///< Sizes of symbolic extents. The others follow from the inputs.
};

/// A kernel that can run. It is compiled once for each set of sizes. Copies share it, and any thread may use
/// it.
class BuiltKernel {
 public:
  Arrays run(const Arrays& inputs, const RunOptions& options = {}) const;
  /// The code that was built or run last, at one stage: "tir", "source" or "asm".
  std::string source(const std::string& kind) const;

 private:
  friend BuiltKernel build(const Kernel& kernel, const BuildOptions& options);
  class State;
  explicit BuiltKernel(std::shared_ptr<State> state) : state_(std::move(state)) {}

  std::shared_ptr<State> state_;
};

BuiltKernel build(const Kernel& kernel, const BuildOptions& options = {});

}  // namespace heddle::kernel
