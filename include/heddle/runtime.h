#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "heddle/array.h"
#include "heddle/error.h"
#include "heddle/report.h"

/// Loading and running compiled modules. Link `Heddle::runtime`, which has no compiler in it.
namespace heddle {

namespace runtime {
class ProgramSource;
}

/// Arrays under the names that the model gives them.
using Arrays = std::map<std::string, Array>;

/// A size, or the name of a dimension that is open. An open dimension may have an empty name.
using Dim = std::variant<int64_t, std::string>;

/// The sizes from `min` to `max`, both included.
struct DimRange {
  DimRange(int64_t size = 0) : min(size), max(size) {}
  DimRange(int64_t min, int64_t max, int64_t typical = 0) : min(min), max(max), typical(typical) {}
  bool operator==(const DimRange&) const = default;

  int64_t min;
  int64_t max;
  int64_t typical = 0;  ///< The size to compile for above all, or 0.
};

/// An input or output of a module.
struct ValueInfo {
  std::string name;
  DType dtype = DType::f32;
  std::optional<std::vector<Dim>> shape;   ///< Empty when even the rank is open.
  std::map<std::string, DimRange> ranges;  ///< Of the named dimensions in `shape` that have one.
};

/// "f32[batch, 3, ?]".
std::string describe_type(const ValueInfo& value);

struct RunOptions {
  /// "auto" is the real device that the module was compiled for. Also "cpu", "cuda:1", "rocm:1", "emulator".
  std::string device = "auto";
  std::optional<int> threads;  ///< By default, one for each CPU that this process may use.
};

struct SaveOptions {
  bool strip = false;  ///< Leaves out what `Module::source` returns.
};

/// An arena, state, and threads or a GPU stream, for running one module. Callers that share a context take
/// turns.
class Context {
 public:
  Context(Context&& other) noexcept;
  Context& operator=(Context&& other) noexcept;
  ~Context();

  /// Returns every output. Those given in `outputs` are written in place, and the rest are allocated. An
  /// input that is state may be given, to replace what the context holds. Any of the arrays may be on the
  /// context's device, and is then used after the work in the device's default stream.
  Arrays run(const Arrays& inputs, Arrays outputs = {});
  /// The same, in order with the work in `stream`, a `cudaStream_t` or `hipStream_t`. If every array is on
  /// the device, and the model checks no index, this may return while the work is only queued.
  Arrays run(const Arrays& inputs, Arrays outputs, uintptr_t stream);
  /// Waits for what such runs left queued, and throws if any of it failed.
  void wait();
  /// Copies to and from the context's device. A copy may outlive the context.
  Array to_device(const Array& array);
  Array to_host(const Array& array);
  /// A copy of the state, by input name.
  Arrays state();
  /// Returns the state to how it started.
  void reset();
  /// Runs once, and tells when each of the report's kernels ran.
  std::vector<KernelTime> profile(const Arrays& inputs);

  int threads() const;
  /// Where it runs: "cpu", "cuda:0", "rocm:1" or "emulator".
  const std::string& device() const;

 private:
  friend class Module;
  struct State;
  explicit Context(std::unique_ptr<State> state);

  std::unique_ptr<State> state_;
};

/// A compiled model. Copies share it, and any thread may call any method.
class Module {
 public:
  /// For `compile` and `load`.
  explicit Module(std::shared_ptr<const runtime::ProgramSource> programs);
  /// Likewise: the variants of one model, as one module.
  explicit Module(const std::vector<Module>& variants);

  const std::vector<ValueInfo>& inputs() const;
  const std::vector<ValueInfo>& outputs() const;
  /// The inputs that a context feeds by itself. They and the outputs that feed them are in neither list
  /// above.
  const std::vector<ValueInfo>& state() const;

  /// Which of a sharded module's ranks this process is. For any other module, 0.
  int rank() const;

  /// Runs in a context that no other caller is using, and keeps that context for later calls. State starts
  /// afresh each time, and the outputs that would feed it are returned too.
  Arrays run(const Arrays& inputs, const RunOptions& options = {}) const;
  Context context(const RunOptions& options = {}) const;

  /// On failure, whatever was at `path` stays as it was.
  void save(const std::filesystem::path& path, const SaveOptions& options = {}) const;

  /// While shapes are open, this and `source` describe the program that ran last. Among variants, they
  /// describe the one that was chosen last, or else the one that "auto" would choose, or else the first.
  Report report() const;
  /// The program as text at one stage: "relay", "tir", "source" or "asm".
  std::string source(const std::string& kind) const;

 private:
  struct State;
  std::shared_ptr<State> state_;
};

/// Opens a saved module. It holds native code, so trust it no more than you would a shared library.
Module load(const std::filesystem::path& path);

/// Whether the file starts as a module does.
bool is_module_file(const std::filesystem::path& path);

/// A device, or a kind of device of which there is none.
struct DeviceInfo {
  std::string name;  ///< For `RunOptions::device`.
  bool is_available = false;
  std::string target;       ///< To compile for it. Empty for the emulator, which runs every GPU target.
  std::string description;  ///< What it is, or else what is missing.
};

std::vector<DeviceInfo> devices();

}  // namespace heddle
