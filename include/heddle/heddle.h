#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "heddle/runtime.h"
#include "heddle/sharding.h"
#include "heddle/tuning.h"

/// Compiling models. Link `Heddle::compiler`.
namespace heddle {

namespace driver {
struct Source;
}

/// What a float32 model's matrix products may multiply. They always accumulate in float32.
enum class Precision : uint8_t { f32, tf32, f16, bf16 };

/// "f32", "tf32", "f16" or "bf16", and the reverse.
std::string_view name_of(Precision precision);
Precision parse_precision(std::string_view name);

struct CompileOptions {
  /// "cpu" is this machine, and "cpu:x86-64-v3" is any CPU that LLVM knows by that name. GPUs are
  /// "cuda:sm_90", "nvptx:sm_90", "rocm:gfx942" and their relatives; with no architecture, the card is asked.
  std::string target = "cpu";
  /// By input name: a size or a name for each dimension. It carries over to dimensions of the same name.
  std::map<std::string, std::vector<Dim>> shapes;
  /// A size or a range for named dimensions. One module serves a whole range.
  std::map<std::string, DimRange> dims;
  /// By output name, the input that it feeds on a context's next run. A `*` stands for the same text in both.
  std::map<std::string, std::string> state;
  /// Any named values to return instead of the model's outputs.
  std::vector<std::string> outputs;
  /// False gives each node its own kernel, with plain loops.
  bool optimize = true;
  /// If not empty, receives the program as text after each step.
  std::filesystem::path dump_dir;
  /// The most bytes of a GPU's memory, or of RAM, that a run may use. Weights that do not fit are streamed.
  std::optional<int64_t> memory_limit;
  /// False reads each streamed weight just before its kernel, to show what prefetching gains.
  bool prefetch = true;
  ShardingOptions sharding;
  /// If not empty, replaces `target`: the module has a variant for each, and runs the best that fits.
  std::vector<std::string> targets;
  /// Inputs and outputs keep their types.
  Precision precision = Precision::f32;
  /// False neither reads nor fills the compile cache.
  bool cache = true;
  /// A database that `tune` filled. Each kernel that has a record in it takes that schedule.
  std::filesystem::path tuning_db;
  /// Makes it an error if a kernel has no usable record.
  bool require_tuned = false;
  /// Hears of what was skipped, such as a stale tuning record. If empty, warnings go to standard error.
  std::function<void(const std::string&)> on_warning;
  /// False sums each window of a convolution directly, so that no pixel outside it affects its rounding.
  bool winograd = true;
};

/// "128MiB", "1.5GB" or "4096", as a number of bytes.
int64_t parse_bytes(const std::string& text);

/// A model that has been read and checked. Copies share it, and any thread may use it.
class Graph {
 public:
  /// These two are for Heddle's own functions.
  explicit Graph(driver::Source source);
  const driver::Source& source() const { return *source_; }

  /// The graph IR, before any optimisation.
  std::string to_text() const;
  /// The values that the model's nodes compute, in that order. Any may be in `CompileOptions::outputs`.
  std::vector<std::string> value_names() const;
  /// The node that computes one of those values, as errors name it.
  std::string describe_producer(const std::string& value) const;

 private:
  friend Module compile(Graph graph, const CompileOptions& options);

  std::shared_ptr<const driver::Source> source_;
};

Graph from_onnx(const std::filesystem::path& path);
/// From a serialized ModelProto, which must hold all its weights.
Graph from_onnx_bytes(std::string_view serialized);

/// If shapes are still open after `shapes` and `dims`, or depend on an input's contents, the module compiles
/// when it is run and keeps what it built. Move the graph in to let its weights be freed as they are packed.
Module compile(Graph graph, const CompileOptions& options = {});
Module compile(const std::filesystem::path& onnx_path, const CompileOptions& options = {});

struct TuneOptions {
  double budget_seconds = 120;  ///< For the whole session.
  /// Where candidates run. For a GPU target with no card, "auto" is the emulator, after a warning.
  RunOptions run;
  /// To time the model with; any others are made up. They must all be given if shapes are open.
  Arrays inputs;
  /// If not empty, a folder that receives the candidates for `time_bundle`, and nothing is run.
  std::filesystem::path bundle;
};

/// Seeks faster schedules for the kernels that `compile` would make with these options, and keeps them in
/// `options.tuning_db` as it goes. A `Watcher` shows the progress, and can stop it.
TuningReport tune(Graph graph, const CompileOptions& options, const TuneOptions& tune_options = {});
TuningReport tune(const std::filesystem::path& onnx_path, const CompileOptions& options,
                  const TuneOptions& tune_options = {});
/// Adds what `time_bundle` measured to a database. `results` is the bundle's folder, or its results.json.
TuningReport import_tuning(const std::filesystem::path& results, const std::filesystem::path& tuning_db);

/// The compile cache, which $HEDDLE_CACHE_DIR and $HEDDLE_CACHE_SIZE set up.
struct CacheInfo {
  std::filesystem::path folder;
  int64_t modules = 0;
  int64_t bytes = 0;
  int64_t limit_bytes = 0;
};

CacheInfo describe_cache();
/// Modules that came from the cache keep working.
void clear_cache();

}  // namespace heddle
