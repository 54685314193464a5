#include "driver/plan.h"

#include <unordered_set>

#include "driver/outline.h"
#include "driver/scope.h"
#include "driver/sizes.h"
#include "driver/weights.h"
#include "relay/builder.h"
#include "relay/printer.h"
#include "support/containers.h"
#include "support/error.h"
#include "tir/extents.h"
#include "tir/rewrite.h"
#include "topi/rules/patterns.h"

namespace heddle::driver {

using relay::Graph;
using relay::Node;
using relay::Value;
using relay::ValueId;
using runtime::Location;
using runtime::Space;

namespace {

class Planner {
 public:
  Planner(Graph& graph, const Compiled& compiled, Evaluator& evaluate)
      : graph_(graph), compiled_(compiled), weights_(graph, program_, evaluate) {}

  runtime::Program plan(const MemoryOptions& options) {
    declare_dims();
    const Locations inputs = map_to_vector(graph_.inputs, [&](ValueId input) {
      return add_port(graph_.values[input].name, input, &relay::State::input, program_.inputs, Space::input);
    });
    for (size_t i = 0; i < inputs.size(); ++i) outline_.add_input(graph_.values[graph_.inputs[i]], inputs[i]);
    int64_t returned = 0;
    const Locations outputs = map_to_vector(graph_.outputs, [&](const relay::Output& output) {
      const std::optional<Location> state = state_named(output.name, &relay::State::output);
      return state ? *state : Location{Space::output, returned++};
    });
    add_graph(graph_, inputs, outputs);
    // Their shapes may name extents that were measured on the way.
    for (const auto& [name, value] : graph_.outputs) {
      outline_.add_output(name, graph_.values[value],
                          add_port(name, value, &relay::State::output, program_.outputs, Space::output));
    }
    program_.sources["plan"] = outline_.to_json(place_in_arena(program_, operands_, options));
    return std::move(program_);
  }

 private:
  void declare_dims() {
    const auto declare = [&](const tir::Shape& shape) {
      for (const tir::Expr& extent : shape) {
        if (extent->op == tir::Op::variable) sizes_.declare(extent);
      }
    };
    for (const ValueId input : graph_.inputs) declare(graph_.values[input].shape);
    for (const relay::State& state : graph_.states) declare(state.shape);
    if (const auto& partition = graph_.partition)
      program_.partition = {partition->ranks, sizes_.declare(partition->rank), partition->mesh,
                            partition->shardings};
    program_.states.resize(graph_.states.size());
  }

  std::optional<Location> state_named(const std::string& name, std::string relay::State::* side) const {
    const auto state = std::ranges::find(graph_.states, name, side);
    if (state == graph_.states.end()) return std::nullopt;
    return Location{Space::state, state - graph_.states.begin()};
  }

  Location add_port(const std::string& name, ValueId id, std::string relay::State::* side,
                    std::vector<runtime::Port>& ports, Space space) {
    const Value& value = graph_.values[id];
    const int64_t bytes = tir::most_bytes(value.dtype, value.shape);
    const std::optional<Location> location = state_named(name, side);
    if (!location) {
      ports.push_back({name, value.dtype, sizes_(value.shape), bytes});
      return {space, std::ssize(ports) - 1};
    }
    const relay::State& declared = graph_.states[location->position];
    runtime::State& state = program_.states[location->position];
    if (space == Space::output) {
      state.output = {name, value.dtype, sizes_(declared.next_shape), bytes};
      return *location;
    }
    state = {.input = {name, value.dtype, sizes_(declared.shape), bytes},
             .capacity = map_to_vector(value.shape, &tir::Expr::int_value)};
    if (declared.initial) {
      state.initial_weight = std::ssize(program_.weights);
      program_.weights.push_back(*declared.initial);
    }
    return *location;
  }

  void add_graph(const Graph& graph, const Locations& inputs, const Locations& outputs) {
    Scope scope(graph, compiled_.calls, inputs, outputs);
    for (int node = 0; node < std::ssize(graph.nodes); ++node)
      std::visit([&](const auto& action) { add(action, scope, node); }, graph.nodes[node].action);

    std::vector<runtime::Copy> copies;
    for (size_t i = 0; i < outputs.size(); ++i) {
      const Value& value = graph.values[graph.outputs[i].value];
      Location source = scope[graph.outputs[i].value];
      if (source == outputs[i]) continue;
      if (contains(outputs, source))
        source = copy(value, source, new_buffer(value));  // Or another copy could spoil it.
      copies.push_back({source, outputs[i], bytes_of(value)});
    }
    for (const runtime::Copy& last : copies) outline_.add_copy(last.from, last.to);
    program_.steps.insert(program_.steps.end(), copies.begin(), copies.end());
  }

  void add(const relay::Kernel& /*kernel*/, Scope& scope, int at) { add_call(scope, at); }
  void add(const relay::Update& /*update*/, Scope& scope, int at) { add_call(scope, at); }

  void add_call(Scope& scope, int at) {
    const Node& node = scope.graph.nodes[at];
    const auto [func, overwritten] = compiled_.calls.of_node.at(&node);
    const Locations inputs = inputs_of(scope, at);
    const Locations results =
        overwritten ? Locations{take_over(scope, at, *overwritten, inputs[*overwritten], node.outputs[0])}
                    : place_results(scope, at);
    if (!func) return;
    const CallSequence& sequence = compiled_.sequences[*func];
    add_launches(node, sequence, concatenate(inputs, results));
    const schedule::Schedule& s = compiled_.kernels.distinct[compiled_.kernels.of_node.at(&node)];
    outline_.add_node(scope.graph, node, inputs, results, s.func().name, sequence.calls.size());
  }

  void add(const relay::Branch& /*branch*/, Scope& scope, int at) {
    const Node& node = scope.graph.nodes[at];
    Locations inputs = inputs_of(scope, at);
    const Locations results = place_results(scope, at);
    const size_t to_else = add_jump(measure_condition(inputs[0]));
    inputs.erase(inputs.begin());
    outline_.enter("branch");
    add_graph(node.regions[0], inputs, results);
    const size_t to_end = add_jump(0);
    land(to_else);
    add_graph(node.regions[1], inputs, results);
    outline_.leave();
    land(to_end);
  }

  void add(const relay::Loop& loop, Scope& scope, int at) {
    const Node& node = scope.graph.nodes[at];
    Locations inputs = inputs_of(scope, at);
    Locations carried;
    for (size_t i = 0; i < node.outputs.size(); ++i)
      carried.push_back(inputs[i] = take_over(scope, at, i, inputs[i], node.outputs[i]));
    for (const Location& location : carried) {
      if (location.space == Space::arena && !operands_.at(location).carried_from)
        operands_.at(location).carried_from = std::ssize(program_.steps);
    }
    const int64_t counter = sizes_.declare(loop.iteration);
    program_.steps.emplace_back(runtime::Assign{counter, 0});
    const int64_t start = std::ssize(program_.steps);
    std::vector exits{add_jump(sizes_(loop.iteration < loop.trips))};
    if (loop.is_conditional) exits.push_back(add_jump(measure_condition(carried[0])));
    outline_.enter("loop");
    add_graph(node.regions[0], inputs, carried);
    outline_.leave();
    program_.steps.emplace_back(runtime::Assign{counter, sizes_(loop.iteration + 1)});
    program_.steps.emplace_back(runtime::Jump{0, start});
    for (const size_t exit : exits) land(exit);
  }

  void add(const relay::Measure& measure, Scope& scope, int at) {
    const int64_t dim = sizes_.declare(measure.dim);
    const std::optional<Array>& known = scope.graph.values[scope.graph.nodes[at].inputs[0]].constant;
    // One that is out of range is left to fail the run.
    if (const int64_t value = known ? known->elements<int64_t>()[0] : 0;
        known && value >= measure.dim->range.min && value <= measure.dim->range.max) {
      program_.steps.emplace_back(runtime::Assign{dim, value});
    } else {
      program_.steps.emplace_back(runtime::Measure{inputs_of(scope, at)[0], DType::i64, dim});
    }
  }

  void add(const relay::Require& require, Scope& scope, int at) {
    // A GPU reports a bad index only when the host waits for it, as reading any byte does.
    if (const Locations kept = inputs_of(scope, at); !kept.empty()) measure_condition(kept[0]);
    if (require.condition.as_int() == 1) return;
    program_.steps.emplace_back(runtime::Require{sizes_(require.condition), require.message});
  }

  void add(const Collective& collective, Scope& scope, int at) {
    const Node& node = scope.graph.nodes[at];
    const Value& operand = scope.graph.values[node.inputs[0]];
    const Location from = inputs_of(scope, at)[0];
    const Location to = place_results(scope, at)[0];
    outline_.add_node(scope.graph, node, {from}, {to});
    program_.steps.emplace_back(
        runtime::Exchange{collective, from, to, operand.dtype, sizes_(element_count(operand.shape)),
                          tir::most_bytes(operand.dtype, scope.graph.values[node.outputs[0]].shape)});
  }

  Locations inputs_of(const Scope& scope, int at) {
    const Node& node = scope.graph.nodes[at];
    Locations locations;
    for (const ValueId input : node.inputs) {
      const Value& value = scope.graph.values[input];
      locations.push_back(value.constant ? use_weight(value, node, locations.size()) : scope[input]);
    }
    return locations;
  }

  Location use_weight(const Value& value, const Node& node, size_t input) {
    const relay::Kernels& kernels = compiled_.kernels;
    const tir::Layout layout =
        node.definition
            ? kernels.distinct[kernels.of_node.at(&node)].layout_of(node.definition->inputs[input].name())
            : tir::Layout();
    const bool is_window = compiled_.windows.contains({value.constant->data(), value.constant->bytes()});
    const Location location = weights_.use(value, layout);
    const size_t bytes = program_.weights[on_rank(program_, location, 0).position].bytes();
    operands_.try_emplace(location, Operand{value.name, static_cast<int64_t>(bytes), is_window});
    return location;
  }

  Location place(Scope& scope, int at, ValueId value) {
    const std::optional<Location> destination = scope.free_destination(value, at);
    scope.put(value, destination ? *destination : new_buffer(scope.graph.values[value]));
    return scope[value];
  }

  Locations place_results(Scope& scope, int at) {
    return map_to_vector(scope.graph.nodes[at].outputs,
                         [&](ValueId output) { return place(scope, at, output); });
  }

  /// Places a result that starts with the contents of one of the node's inputs, which is at `source`.
  Location take_over(Scope& scope, int at, size_t input, Location source, ValueId result) {
    if (!scope.may_overwrite(scope.graph.nodes[at].inputs[input], at))
      return copy(scope.graph.values[result], source, place(scope, at, result));
    scope.put(result, source);
    return source;
  }

  void add_launches(const Node& node, const CallSequence& sequence, const Locations& parameter_locations) {
    std::map<std::string, Location> buffers;
    std::map<std::string, int64_t> bytes = sequence.workspace_bytes;
    for (const auto& [name, size] : sequence.workspace_bytes) buffers[name] = new_buffer(name, size);
    const std::vector<tir::Buffer> parameters =
        concatenate(node.definition->inputs, node.definition->outputs);
    for (size_t i = 0; i < parameters.size(); ++i) {
      buffers[parameters[i].name()] = parameter_locations[i];
      bytes[parameters[i].name()] = most_bytes(parameters[i]);
    }
    // Nodes that share a kernel may call it with different symbols.
    const tir::Substitution own_dims = pair_up(sequence.dims, node.definition->dims);

    runtime::Launch launch = launch_named_after(node);
    launch.schedule = compiled_.kernels.origins.at(compiled_.kernels.of_node.at(&node));
    for (const CallSequence::Call& call : sequence.calls) {
      launch.kernel = call.symbol;
      launch.args = map_to_vector(call.buffers, [&](const std::string& name) { return buffers.at(name); });
      launch.dims = map_to_vector(substitute(call.dims, own_dims),
                                  [&](const tir::Var& dim) { return sizes_.index_of(dim); });
      launch.blocks = sizes_(substitute(call.blocks, own_dims));
      launch.threads = call.threads;
      launch.shared_bytes = call.shared_bytes;
      launch.flops = &call == &sequence.calls.back() ? topi::count_flops(*node.definition) : 0;
      launch.bytes = 0;
      for (const std::string& name : call.buffers) launch.bytes += bytes.at(name);
      program_.steps.emplace_back(launch);
    }
  }

  static runtime::Launch launch_named_after(const Node& node) {
    runtime::Launch launch;
    std::vector<std::string> indexing;
    for (const relay::Origin& origin : node.origins) {
      push_unique(launch.nodes, origin.name);
      if (!origin.module.empty()) push_unique(launch.modules, origin.module);
      if (origin.checks_indices) push_unique(indexing, describe(origin));
    }
    launch.indexing_nodes = join(indexing, std::identity(), " or ");
    return launch;
  }

  Location new_buffer(const std::string& name, int64_t bytes) {
    const Location location{Space::arena, std::ssize(operands_)};
    operands_[location] = {name, bytes};
    return location;
  }
  Location new_buffer(const Value& value) {
    return new_buffer(value.name, tir::most_bytes(value.dtype, value.shape));
  }

  runtime::Size bytes_of(const Value& value) const {
    return sizes_(element_count(value.shape) * static_cast<int64_t>(size_of(value.dtype)));
  }

  Location copy(const Value& value, Location from, Location to) {
    program_.steps.emplace_back(runtime::Copy{from, to, bytes_of(value)});
    outline_.add_copy(from, to);
    return to;
  }

  runtime::Size measure_condition(Location condition) {
    const int64_t dim = sizes_.declare(tir::make_dim("condition", {0, UINT8_MAX}));
    program_.steps.emplace_back(runtime::Measure{condition, DType::boolean, dim});
    return runtime::Size::dim(dim);
  }

  /// Adds a jump forwards, for `land` to finish.
  size_t add_jump(runtime::Size unless) {
    program_.steps.emplace_back(runtime::Jump{std::move(unless)});
    return program_.steps.size() - 1;
  }
  void land(size_t jump) {
    std::get<runtime::Jump>(program_.steps[jump]).target = std::ssize(program_.steps);
  }

  const Graph& graph_;
  const Compiled& compiled_;
  runtime::Program program_;
  Sizes sizes_{program_.dims};
  Weights weights_;
  std::map<Location, Operand> operands_;
  Outline outline_;
};

}  // namespace

runtime::Program plan_program(Graph& graph, const Compiled& compiled, const MemoryOptions& options,
                              Evaluator& evaluate) {
  return Planner(graph, compiled, evaluate).plan(options);
}

}  // namespace heddle::driver
