#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "heddle/compute.h"
#include "heddle/heddle.h"

namespace heddle::tir {
struct Func;
}

/// Kernels of your own: definitions with schedules, which docs/authoring.md describes, and loops written by
/// hand, as in docs/kernels.md. Link `Heddle::compiler`.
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

/// One plain loop nest for each stage that the outputs need. An index that may be out of range is checked.
Kernel define(const std::string& name, const std::vector<Tensor>& inputs, const std::vector<Tensor>& outputs);
Kernel parse(std::string_view text);

/// The inputs to differentiate with respect to. By default, all the float ones.
using Wrt = std::optional<std::vector<std::string>>;

/// Adds an input `<name>_cotangent` for each float output, and an output `<name>_grad` for each of `wrt`.
Kernel vjp(const Kernel& kernel, const Wrt& wrt = std::nullopt);
/// Adds an input `<name>_tangent` for each of `wrt`, and an output `<name>_tangent` for each float output.
Kernel jvp(const Kernel& kernel, const Wrt& wrt = std::nullopt);

/// What a schedule may need to know about a machine.
struct TargetInfo {
  std::string name;
  bool is_gpu = false;
  int vector_bytes = 0;  ///< On a GPU, of the widest access.
  int vector_registers = 0;
  int64_t l1_bytes = 0;
  int64_t l2_bytes = 0;
  int warp_size = 0;
  int max_threads = 0;  ///< In a block.
  int64_t shared_bytes = 0;
  std::vector<std::string> matrix_instructions;  ///< The preferred first.
};

/// Values for a rule's tunable parameters, by name.
using Choices = std::map<std::string, int64_t>;

/// Rewrites a definition's loops one checked step at a time. A step keeps the results, up to the order of a
/// reduction, or throws and changes nothing. Loops, blocks and buffers go by name. A copy is independent.
class Schedule {
 public:
  explicit Schedule(const Kernel& kernel, const std::string& target = "cpu", const Choices& choices = {});
  Schedule(const Schedule& other);
  Schedule& operator=(const Schedule& other);
  ~Schedule();

  /// These three are for Heddle's own functions.
  struct Data;
  explicit Schedule(Data data);
  const Data& data() const { return *data_; }

  /// One step, such as `apply("split", {"i", "8"})`. Gives the loops or blocks that it made.
  std::vector<std::string> apply(const std::string& primitive, const std::vector<std::string>& arguments);
  /// The steps that a model's kernel would get.
  void apply_default();
  /// The steps so far, one a line. If `replay` refuses one of them, it takes none.
  std::string trace() const;
  void replay(const std::string& trace);

  /// Declares a tunable parameter, and gives its value: the default, unless another candidate was chosen.
  int64_t choose(const std::string& name, int64_t default_value, std::vector<int64_t> candidates);
  /// What `choose` has given.
  Choices choices() const;

  TargetInfo target() const;
  std::vector<std::string> blocks() const;
  /// Outermost first.
  std::vector<std::string> loops(const std::string& block) const;
  Expr extent(const std::string& loop) const;
  /// The loops as they stand.
  Kernel kernel() const;
  /// What the code generator would be given, as text.
  std::string lowered() const;

 private:
  std::unique_ptr<Data> data_;
};

using Rule = std::function<void(Schedule&)>;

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
  friend BuiltKernel build(const Schedule& schedule, const std::map<std::string, int64_t>& dims);
  class State;
  explicit BuiltKernel(std::shared_ptr<State> state) : state_(std::move(state)) {}

  std::shared_ptr<State> state_;
};

/// A definition gets the default schedule. Any other kernel runs as it is written.
BuiltKernel build(const Kernel& kernel, const BuildOptions& options = {});
BuiltKernel build(const Schedule& schedule, const std::map<std::string, int64_t>& dims = {});

struct Tuned {
  Schedule schedule;  ///< For the sizes that were tuned. Its `choices` serve for any others.
  TunedKernel outcome;
};

/// Searches the parameters that `rule` declares, or if it is empty those of the default rules, at the sizes
/// in `dims` or else the typical ones. Of `options`, only the budget and `run` apply. The rule is called on
/// this thread.
Tuned tune(const Kernel& kernel, const Rule& rule = {}, const BuildOptions& build_options = {},
           const TuneOptions& options = {});

using Attribute = std::variant<int64_t, double, std::string, Array, std::vector<int64_t>, std::vector<double>,
                               std::vector<std::string>>;

/// One ONNX node, as its operator sees it.
struct OperatorCall {
  std::vector<std::optional<Tensor>> inputs;  ///< Empty where the node leaves one out.
  std::map<std::string, Attribute> attributes;
};

/// Any thread may call these, for as long as a graph or a module with open shapes that uses them lives.
struct Operator {
  /// Gives a definition whose inputs have the types of those that are present, in their order.
  std::function<Kernel(const OperatorCall&)> define;
  /// Optional. If it takes a step, the node keeps a kernel to itself.
  Rule schedule;
};

/// For models that are read from now on. It replaces an earlier operator, one of Heddle's own, or a model's
/// function of that name. ONNX's own domain is "".
void register_operator(const std::string& domain, const std::string& type, Operator op);
void unregister_operator(const std::string& domain, const std::string& type);

}  // namespace heddle::kernel
