#include "relay/autodiff/training.h"

#include <set>
#include <utility>

#include "relay/autodiff/autodiff.h"
#include "relay/autodiff/optimizers.h"
#include "relay/printer.h"
#include "support/containers.h"
#include "support/error.h"
#include "tir/analyzer.h"
#include "tir/printer.h"
#include "topi/creation.h"
#include "topi/random.h"

namespace heddle::relay {

using tir::Expr;
using tir::Indices;
using tir::Tensor;

namespace {

/// The importer's names for a node of uniform draws, and for one that moves its first input towards a
/// batch's.
bool draws(const Node& node) { return node.op == "draws"; }
bool updates_statistic(const Node& node) { return node.op == "running_statistic"; }

const Node* find_within(const Node& node, bool (*test)(const Node&)) {
  for (const Graph& region : node.regions) {
    for (const Node& inner : region.nodes) {
      if (const Node* found = test(inner) ? &inner : find_within(inner, test)) return found;
    }
  }
  return nullptr;
}

/// The draws follow from the seed, the node's number and the step. The first two are data, so that equal
/// layers still share their kernels.
void draw_by_step(Graph& graph, Node& node, ValueId steps, int64_t seed, int64_t number) {
  const Array key(DType::i64, {2});
  key.elements<int64_t>()[0] = seed;
  key.elements<int64_t>()[1] = number;
  const tir::Shape shape = graph.values[node.outputs[0]].shape;
  node.inputs = {add_constant(graph, "key", key), steps};
  define_node(graph, node, [&](const Tensors& inputs) {
    constexpr int64_t seed_gap = 0x1e3779b97f4a7c15;
    constexpr int64_t most_steps = int64_t{1} << 40;
    const Expr stream = inputs[0](0) * seed_gap + inputs[0](1) * most_steps + inputs[1](Indices{});
    return Tensors{topi::hashed_draws(shape, stream)};
  });
}

/// Makes all draws change with each step. The importer allows none in a loop.
void vary_draws(Graph& graph, ValueId steps, int64_t seed, int64_t& count) {
  for (Node& node : graph.nodes) {
    if (draws(node)) draw_by_step(graph, node, steps, seed, count++);
    if (find_within(node, draws) == nullptr) continue;
    node.inputs.push_back(steps);
    for (Graph& region : node.regions)
      vary_draws(region, add_input(region, "steps", DType::i64, {}), seed, count);
  }
}

/// By statistic, its value after the step. Batch norms that share one update it in turn.
std::map<ValueId, ValueId> chain_updates(Graph& graph, const std::vector<ValueId>& statistics) {
  std::map<ValueId, ValueId> latest;
  for (const ValueId statistic : statistics) latest[statistic] = statistic;
  for (Node& node : graph.nodes) {
    if (const Node* inner = find_within(node, updates_statistic)) {
      fail("{}: running statistics cannot be updated inside a branch or a loop",
           describe(inner->origins.at(0)));
    }
    if (updates_statistic(node) && latest.contains(node.inputs[0]))
      node.inputs[0] = std::exchange(latest.at(node.inputs[0]), node.outputs[0]);
  }
  return latest;
}

class TrainingStep {
 public:
  explicit TrainingStep(Graph& graph) : graph_(graph), stages_(graph) {
    for (const ValueId input : graph.inputs) names_.insert(graph.values[input].name);
    for (const Output& output : graph.outputs) names_.insert(output.name);
  }

  void build(const Training& training) {
    const Tensor steps = add_zeros(name_of_steps(), DType::i64, {});
    int64_t random_nodes = 0;
    vary_draws(graph_, stages_.store(steps), training.seed, random_nodes);
    const std::map<ValueId, ValueId> statistics = chain_updates(graph_, training.statistics);

    const Tensors gradients = gradients_of(training);
    const Progress progress{learning_rate(training.optimizer), steps(Indices{})};
    for (size_t i = 0; i < gradients.size(); ++i)
      update(training.weights[i], gradients[i], training.optimizer, progress);
    for (const auto& [statistic, next] : statistics) set_next(make_state(statistic), stages_.tensor(next));
    stages_.attribute_to({{.op = "Update", .name = name_of_steps()}});
    set_next(steps, tir::compute("count", {}, [&](const Indices&) { return progress.steps_taken + 1; }));
  }

 private:
  Tensors gradients_of(const Training& training) {
    const Tensor loss = stages_.tensor(training.loss);
    if (tir::simplify(element_count(loss.shape())) != Expr(1))
      fail("the loss must be a single number, but {} is {}", loss.name(),
           tir::type_text(loss.dtype(), loss.shape()));
    const Derivative derivative{.of = {training.loss}, .wrt = training.weights};
    refuse_integer_paths(graph_, derivative);
    const ValueId one = stages_.store(topi::full(loss.shape(), tir::int_constant(loss.dtype(), 1)));
    return stages_.tensors(add_gradients(graph_, derivative, {one}, training.recomputes));
  }

  Expr learning_rate(const Optimizer& optimizer) {
    if (const std::optional<double> rate = learning_rate_of(optimizer))
      return tir::float_constant(DType::f64, *rate);
    return stages_.tensor(add_input(graph_, claim(learning_rate_input), DType::f32, {}))(Indices{});
  }

  void update(ValueId weight, const Tensor& gradient, const Optimizer& optimizer, const Progress& progress) {
    const std::string name = graph_.values[weight].name;
    Parameter old{make_state(weight), {}};
    for (const std::string& moment : moments_of(optimizer)) {
      old.moments.push_back(
          add_zeros(name_of_moment(moment, name), topi::working_dtype(gradient.dtype()), old.weight.shape()));
    }
    stages_.attribute_to({{.op = "Update", .name = name}});
    const Parameter next = updated(optimizer, old, gradient, progress, stages_);
    set_next(old.weight, next.weight);
    for (size_t i = 0; i < old.moments.size(); ++i) set_next(old.moments[i], next.moments[i]);
  }

  std::string claim(const std::string& name) {
    if (!names_.insert(name).second)
      fail("training needs the name \"{}\", but an input or output has it", name);
    return name;
  }

  /// It starts as the constant that it was, or else as zeros.
  Tensor make_state(ValueId id) {
    Value& value = graph_.values[id];
    graph_.inputs.push_back(id);
    graph_.states.push_back({claim(value.name), claim(value.name + ".next"), value.shape, value.shape,
                             std::exchange(value.constant, std::nullopt)});
    return stages_.tensor(id);
  }

  Tensor add_zeros(const std::string& name, DType dtype, const tir::Shape& shape) {
    return make_state(graph_.add_value({name, dtype, shape}));
  }

  void set_next(const Tensor& state, const Tensor& next) {
    const ValueId value = stages_.store(next);
    graph_.outputs.push_back({graph_.values[stages_.store(state)].name + ".next", value});
  }

  Graph& graph_;
  Stages stages_;
  std::set<std::string> names_;  ///< Of inputs and outputs.
};

}  // namespace

void make_training_step(Graph& graph, const Training& training) { TrainingStep(graph).build(training); }

}  // namespace heddle::relay
