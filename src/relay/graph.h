#pragma once

#include <map>
#include <variant>

#include "support/collective.h"
#include "tir/stmt.h"

namespace heddle::relay {

using ValueId = int;
class Graph;
struct OwnSchedule;

/// A tensor in the graph: an input, a constant, or the result of exactly one node.
struct Value {
  std::string name;  ///< The model's own name, where it has one.
  DType dtype = DType::f32;
  tir::Shape shape;
  std::optional<Array> constant;
  /// Of a constant that differs between ranks: its contents on each. Set only once nothing more is folded.
  std::vector<Array> shards;
};

/// Where a node came from, so that errors and reports speak in the user's names.
struct Origin {
  std::string op;               ///< "MatMul".
  std::string name;             ///< "encoder/proj".
  bool checks_indices = false;  ///< Whether a bad index at run time can be its doing.
  std::string module;           ///< The path that PyTorch records: "encoder.layer.0.output".
};

using Attribute = std::variant<int64_t, double, std::string, std::vector<int64_t>>;

/// Runs the node's definition: a compute definition, or a procedure in the loop IR.
struct Kernel {};

/// Runs a definition that writes only some elements of its one result. The others are those of the last
/// input, which it does not read and whose storage it takes over if nothing else needs that.
struct Update {};

/// Runs the first of two regions if the first input, one boolean, is true, and else the second. Each takes
/// the other inputs and gives the results.
struct Branch {};

/// Runs one region again and again. It takes all the node's inputs, and its results replace the first of
/// them; the node's results are the last of these.
struct Loop {
  tir::Var iteration;  ///< A symbolic extent that counts from 0, for the region to use.
  tir::Expr trips;
  bool is_conditional = false;  ///< Whether it also ends as soon as the first input, one boolean, is false.
};

/// Sets a symbolic extent, for the nodes after it, to the one i64 of its input. It has no result.
struct Measure {
  tir::Var dim;
};

/// Fails the run unless a condition on symbolic extents holds. Its inputs, if any, are state to keep alive.
struct Require {
  tir::Expr condition;
  std::string message;
};

/// A collective has one input and one result. Only kernels and updates have a definition.
using Action = std::variant<Kernel, Update, Branch, Loop, Measure, Require, Collective>;

/// One operator applied to values. What it computes is its action, with `definition` or `regions`, and
/// nothing else.
struct Node {
  std::string op;  ///< "matmul". For people, and for roles that index math cannot show, such as "draws".
  std::map<std::string, Attribute> attributes;  ///< Likewise, as for folding batch norms.
  std::vector<ValueId> inputs;
  std::vector<ValueId> outputs;
  /// Unscheduled. Its buffers line up with `inputs` and `outputs`.
  std::shared_ptr<const tir::Func> definition;
  std::vector<Origin> origins;  ///< Several, once nodes are merged.
  Action action;
  std::vector<Graph> regions;  ///< They see symbolic extents from outside, but no values.
  /// Of a user's operator that comes with a schedule.
  std::shared_ptr<const OwnSchedule> own_schedule;

  template <class T>
  const T* as() const {
    return std::get_if<T>(&action);
  }
};

/// Whether the node is index math, which passes may take apart with `tir::call`.
bool is_computed(const Node& node);
/// Whether a bad index can fail the run there.
bool checks_indices(const Node& node);

/// A result of the graph. Several may share a value, which may also be an input or a constant.
struct Output {
  std::string name;
  ValueId value = 0;
};

/// An output that a context keeps, and feeds to an input on its next run. By the time that the graph is
/// planned, both have one constant shape, and what they hold is the corner of that which starts at index 0.
struct State {
  std::string input;
  std::string output;
  tir::Shape shape;  ///< Of what the input holds.
  tir::Shape next_shape;
  std::optional<Array> initial;  ///< By default zeros, as few as the ranges allow.
};

/// How a graph is spread over ranks, which all run it.
struct Partition {
  int ranks = 1;
  tir::Var rank;  ///< A symbolic extent.
  std::string mesh;
  std::vector<std::pair<std::string, std::string>> shardings;  ///< By value name, for the report.
};

/// Pure SSA. Each node comes after the nodes that it reads, and after those that measure or check its
/// extents.
class Graph {
 public:
  std::vector<Value> values;  ///< By ValueId. Passes may leave entries that nothing refers to.
  std::vector<Node> nodes;
  std::vector<ValueId> inputs;
  std::vector<Output> outputs;
  std::vector<State> states;
  std::optional<Partition> partition;

  ValueId add_value(Value value) {
    values.push_back(std::move(value));
    return static_cast<ValueId>(values.size()) - 1;
  }
};

}  // namespace heddle::relay
