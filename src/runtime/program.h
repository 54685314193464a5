#pragma once

#include <map>
#include <string>
#include <variant>
#include <vector>

#include "heddle/array.h"
#include "runtime/size.h"
#include "support/collective.h"

namespace heddle::runtime {

/// An input or output of a program.
struct Port {
  std::string name;
  DType dtype = DType::f32;
  std::vector<Size> shape;
  int64_t most_bytes = 0;
};

/// What a context keeps between runs: the corner, at index 0, of a row-major array whose shape is `capacity`.
struct State {
  Port input;   ///< Its name and shape as a run starts.
  Port output;  ///< And as it ends.
  std::vector<int64_t> capacity;
  std::optional<int64_t> initial_weight;  ///< By default it starts as zeros, as few as the ranges allow.
};

/// A `shard` is the weight that `Program::shards` names for this rank. Evicted values wait in `spill`, which
/// is slow memory.
enum class Space : uint8_t { input, output, weight, arena, state, shard, spill };

/// Where a kernel's argument lives.
struct Location {
  Space space = Space::arena;
  int64_t position = 0;  ///< A byte offset in the arena or the spill; elsewhere an index into a list.

  auto operator<=>(const Location&) const = default;
};

struct Launch {
  std::string kernel;  ///< Its symbol in the library. Launches may share one.
  std::vector<Location> args;
  std::vector<std::string> nodes;  ///< The model's nodes that this launch computes.
  std::string indexing_nodes;      ///< Who to name for a bad index: `Gather "embed"`.
  int64_t flops = 0;
  int64_t bytes = 0;
  std::string schedule = "default";
  Size blocks;  ///< On a GPU: the size of the grid, and the threads in each of its blocks.
  int64_t threads = 0;
  std::vector<int64_t> dims;         ///< Which of the program's dimensions the kernel takes.
  std::vector<std::string> modules;  ///< The paths that PyTorch records for `nodes`.
  int64_t shared_bytes = 0;          ///< On a GPU: the dynamic shared memory of each block.
};

struct Copy {
  Location from;
  Location to;
  Size bytes;
};

/// Sets a dimension to one i64 or boolean in memory, once the steps before it have finished.
struct Measure {
  Location from;
  DType dtype = DType::i64;
  int64_t dim = 0;
};

struct Assign {
  int64_t dim = 0;
  Size value;
};

/// Goes on at step `target`, unless the condition is not 0.
struct Jump {
  Size unless;
  int64_t target = 0;
};

/// Fails the run if the condition is 0.
struct Require {
  Size condition;
  std::string message;
};

struct Exchange {
  Collective collective;
  Location from;
  Location to;
  DType dtype = DType::f32;
  Size count;         ///< Of elements in `from`.
  int64_t bytes = 0;  ///< Of `to`, for the report.
};

/// Copies a weight or an evicted value into the arena, or evicts a value, once the steps before it have
/// finished.
struct Transfer {
  Location slow;
  int64_t arena_offset = 0;
  int64_t bytes = 0;
  bool is_eviction = false;
  bool is_background = false;  ///< Whether later steps go on meanwhile, up to an `Await`.
  bool is_window = false;
  std::string operand;
};

/// Later steps wait for the background transfer at that step.
struct Await {
  int64_t transfer = 0;
};

using Step = std::variant<Launch, Copy, Measure, Assign, Jump, Require, Exchange, Transfer, Await>;

/// How a program is spread over ranks, which all take the same steps.
struct Partition {
  int64_t ranks = 1;
  int64_t rank_dim = 0;
  std::string mesh;
  std::vector<std::pair<std::string, std::string>> shardings;  ///< By value name.
};

/// What a program that was compiled under a memory limit adds.
struct Streaming {
  int64_t limit_bytes = 0;
  int64_t spill_bytes = 0;
  double stall_seconds = 0;  ///< How long a run is expected to wait for transfers.
};

/// The kernels, built for one kind of machine.
struct Code {
  std::string target;
  std::string triple;
  std::vector<std::string> features;  ///< LLVM's names for the instruction sets that the library may use.
  std::string library;  ///< The bytes of a shared object, which imports only from libc and libm.

  // For a GPU, `triple` is nvptx64-nvidia-cuda or amdgcn-amd-amdhsa, and `library` is a cubin or a code
  // object.
  std::string architecture;  ///< "sm_90" or "gfx942".
  std::string
      portable;  ///< What `library` was made from: PTX, or the LLVM IR that entered the AMDGPU back end.
};

/// Everything that the compiler hands to the runtime, and that a module file stores.
struct Program {
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  std::vector<Array> weights;
  std::vector<Step> steps;
  Code code;
  int64_t arena_bytes = 0;
  int64_t arena_lower_bound_bytes = 0;
  std::map<std::string, std::string> sources;  ///< By kind: "relay", "tir", "plan", "source" and "asm".
  std::vector<Dimension> dims;
  std::vector<State> states;
  std::optional<Partition> partition;
  std::vector<std::vector<int64_t>>
      shards;  ///< For each sharded weight, its index in `weights` on each rank.
  std::optional<Streaming> streaming;
  std::string precision = "f32";  ///< For the report.
};

/// The buffers that a step reads or writes.
std::vector<Location*> locations_in(Step& step);

/// By weight: whether that rank's steps may name it.
std::vector<bool> weights_used_by(const Program& program, int64_t rank);
/// The same, for those that transfers bring in.
std::vector<bool> weights_streamed_by(const Program& program, int64_t rank);

/// The location itself, unless it is a shard: then that rank's weight.
Location on_rank(const Program& program, Location location, int64_t rank);

/// What the inputs, outputs and state take at their largest.
int64_t port_bytes(const Program& program);

}  // namespace heddle::runtime
