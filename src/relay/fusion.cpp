#include "relay/fusion.h"

#include <set>

#include "relay/builder.h"
#include "relay/own_schedule.h"
#include "relay/wide.h"
#include "support/containers.h"
#include "support/error.h"
#include "tir/analyzer.h"
#include "tir/index_map.h"
#include "tir/rewrite.h"
#include "topi/rules/patterns.h"

namespace heddle::relay {

using namespace tir;
using topi::AxisMap;

namespace {

/// Bounds the time that one kernel takes to compile.
constexpr size_t max_group_size = 48;
/// Likewise, over all its nodes. Only those with many inputs or stages meet these before `max_group_size`.
constexpr size_t max_group_stages = 2 * max_group_size;
constexpr size_t max_group_reads = 2 * most_kernel_inputs;

enum class Kind : uint8_t {
  view,         ///< One load, at indices that do not depend on data.
  elementwise,  ///< No reduction.
  rows,         ///< Reduces, but reads each element about once.
  anchor,       ///< Reuses what it reads, and so has loops of its own.
  alone,
};

struct NodeInfo {
  Kind kind = Kind::alone;
  bool follows_rows = false;  ///< It can finish a row that is still in cache, so it should stay with that.
  size_t stages = 0;
  std::vector<Axis> axes;  ///< Of the result.
  std::vector<Expr>
      loads;  ///< For a view or elementwise node, what it reads from its inputs in terms of `axes`.
};

NodeInfo classify(const Node& node) {
  if (node.outputs.size() != 1 || !is_open(node) || node.attributes.contains(runs_alone)) return {};
  const Func& definition = *node.definition;
  const std::vector<const Block*> blocks = blocks_in(definition.body);
  const auto any_block = [&](auto test) {
    return std::ranges::any_of(blocks, [&](const Block* block) { return test(*block); });
  };

  NodeInfo info{.stages = blocks.size(), .axes = axes_of(*blocks.back(), IterKind::spatial)};
  if (has_reduction(definition)) {
    info.kind = any_block([](const Block& b) { return topi::match_contraction(b) || topi::slides_window(b); })
                    ? Kind::anchor
                    : Kind::rows;
    return info;
  }
  std::unordered_map<Buffer, Assignment> formulas;
  for (const Block* block : blocks) {
    for (const auto& [target, value] : block->assignments) {
      formulas[target->buffer] = {
          target, rewrite(value, [&](const Expr& part) {
            const auto stage = part->op == Op::load ? formulas.find(part->buffer) : formulas.end();
            return stage == formulas.end()
                       ? part
                       : substitute(stage->second.value,
                                    pair_up(stage->second.target->operands, part->operands));
          })};
    }
  }
  const Expr& formula = formulas.at(definition.outputs[0]).value;
  info.loads = loads_in(formula);
  info.kind = info.loads == std::vector{formula} ? Kind::view : Kind::elementwise;
  return info;
}

/// Whether the definition visits all of an input, as a broadcast or a reshape does and a slice does not.
bool reads_all_of(const Func& definition, const Buffer& input) {
  for (const Block* block : blocks_in(definition.body)) {
    for (const Assignment& assignment : block->assignments) {
      for (const Expr& load : loads_in(assignment.value)) {
        if (load->buffer != input || loads_in(load).size() > 1) continue;
        std::vector<Axis> axes = axes_of(*block);
        std::erase_if(axes, [&](const Axis& axis) { return !uses(load, axis.var); });
        if (Analyzer().can_prove(element_count(extents_of(axes)) >= element_count(input.shape())))
          return true;
      }
    }
  }
  return false;
}

struct Group {
  std::vector<size_t> nodes;  ///< The last in graph order gives the result.
  bool has_anchor = false;
  std::optional<std::set<size_t>> rows;  ///< The result's axes along which its reductions are independent.
  std::unordered_map<ValueId, AxisMap>
      axis_maps;  ///< From the result's axes to those of each value that it reads.
};

class Fuser {
 public:
  explicit Fuser(const Graph& graph)
      : graph_(graph),
        users_(graph.values.size()),
        escapes_(graph.values.size()),
        groups_of_(graph.nodes.size()) {
    for (size_t node = 0; node < graph.nodes.size(); ++node) {
      infos_.push_back(classify(graph.nodes[node]));
      for (const ValueId input : graph.nodes[node].inputs) users_[input].insert(node);
    }
    for (const Output& output : graph.outputs) escapes_[output.value] = true;
    for (size_t node = 0; node < graph.nodes.size(); ++node) {
      if (infos_[node].kind == Kind::anchor) start_group(with_followers(node)).has_anchor = true;
      if (infos_[node].kind != Kind::rows) continue;
      for (const size_t follower : with_followers(node)) infos_[follower].follows_rows = true;
    }
    for (size_t node = graph.nodes.size(); node-- > 0;) {
      if (groups_of_[node].empty()) place_producer(node);
    }
  }

  std::vector<Node> merged_nodes() {
    for (Group& group : groups_) std::ranges::sort(group.nodes);
    std::ranges::sort(groups_, {}, [](const Group& group) { return group.nodes.back(); });
    return map_to_vector(groups_, [&](const Group& group) { return merge(group.nodes); });
  }

 private:
  ValueId result_of(size_t node) const { return graph_.nodes[node].outputs[0]; }
  bool is_elementwise(size_t node) const { return infos_[node].kind <= Kind::elementwise; }

  Group& start_group(const std::vector<size_t>& nodes) {
    for (const size_t node : nodes) groups_of_[node] = {groups_.size()};
    return groups_.emplace_back(Group{.nodes = nodes});
  }

  /// Which element of a value is computed from the anchor's element at its own axes.
  using Positions = std::unordered_map<ValueId, Indices>;

  std::optional<Indices> position_of(size_t node, const Positions& positions, const Analyzer& known) const {
    const Node& follower = graph_.nodes[node];
    std::optional<Indices> position;
    for (const Expr& load : infos_[node].loads) {
      const auto source =
          positions.find(follower.inputs[*index_of(follower.definition->inputs, load->buffer)]);
      if (source == positions.end()) continue;
      const auto inverse = invert(infos_[node].axes, load->operands, load->buffer.shape(), source->second);
      if (!inverse || inverse->exists.as_int() != 1) return std::nullopt;
      const Indices element = known.simplify(inverse->values);
      if (position.value_or(element) != element) return std::nullopt;
      position = element;
    }
    return position;
  }

  /// The anchor and the longest run of followers after which one value is all that the rest of the graph
  /// needs.
  std::vector<size_t> with_followers(size_t anchor) const {
    const Analyzer known(infos_[anchor].axes);
    Positions positions{{result_of(anchor), vars_of(infos_[anchor].axes)}};
    std::vector<size_t> nodes{anchor};
    size_t closed_size = 1;
    std::set<size_t> waiting = users_[result_of(anchor)];
    while (!waiting.empty() && !escapes_[result_of(nodes.back())] && nodes.size() < max_group_size / 2) {
      const size_t next = waiting.extract(waiting.begin()).value();
      const auto position = is_elementwise(next) && groups_of_[next].empty() && has_room(nodes, next)
                                ? position_of(next, positions, known)
                                : std::nullopt;
      if (!position) break;
      nodes.push_back(next);
      positions[result_of(next)] = *position;
      if (waiting.empty()) closed_size = nodes.size();
      waiting.insert(users_[result_of(next)].begin(), users_[result_of(next)].end());
    }
    nodes.resize(closed_size);
    return nodes;
  }

  void place_producer(size_t node) {
    const Kind kind = infos_[node].kind;
    if (kind == Kind::alone) {
      start_group({node}).has_anchor = true;
      return;
    }
    std::set<size_t> readers;
    for (const size_t user : users_[result_of(node)])
      readers.insert(groups_of_[user].begin(), groups_of_[user].end());
    const Func& definition = *graph_.nodes[node].definition;
    const topi::AxisTrace trace(definition, *blocks_in(definition.body).back());
    const bool joins =
        !escapes_[result_of(node)] && (readers.size() == 1 || (kind == Kind::view && !readers.empty())) &&
        std::ranges::all_of(readers, [&](size_t group) { return accepts(groups_[group], node, trace); });
    if (!joins) {
      readers = {groups_.size()};
      start_group({}).axis_maps[result_of(node)] = topi::identity_axes(infos_[node].axes.size());
    }
    for (const size_t group : readers) add_producer(groups_[group], node, trace);
    groups_of_[node] = {readers.begin(), readers.end()};
  }

  /// The group's axes that are rows of a reduction which it reads.
  std::set<size_t> rows_in(const Group& group, size_t node, const topi::AxisTrace& trace) const {
    const AxisMap& map = group.axis_maps.at(result_of(node));
    std::set<size_t> rows;
    for (size_t axis = 0; axis < map.size(); ++axis) {
      if (map[axis] && contains(trace.rows, *map[axis])) rows.insert(axis);
    }
    return rows;
  }

  bool has_room(const std::vector<size_t>& members, size_t node) const {
    size_t reads = graph_.nodes[node].inputs.size();
    size_t stages = infos_[node].stages;
    for (const size_t member : members) {
      reads += graph_.nodes[member].inputs.size();
      stages += infos_[member].stages;
    }
    return members.size() < max_group_size && reads <= max_group_reads && stages <= max_group_stages;
  }

  bool needs_all_of(const Group& group, ValueId value) const {
    const std::set<size_t, std::greater<>> members(group.nodes.begin(), group.nodes.end());
    std::set<ValueId> needed{result_of(*members.begin())};
    for (const size_t member : members) {
      const Node& node = graph_.nodes[member];
      for (size_t i = 0; i < node.inputs.size() && needed.contains(result_of(member)); ++i) {
        if (reads_all_of(*node.definition, node.definition->inputs[i])) needed.insert(node.inputs[i]);
      }
    }
    return needed.contains(value);
  }

  bool accepts(const Group& group, size_t node, const topi::AxisTrace& trace) const {
    if (!has_room(group.nodes, node) || infos_[group.nodes[0]].kind == Kind::alone) return false;
    const NodeInfo& info = infos_[node];
    // A bad index fails the run with or without fusion, so none may be skipped.
    if (info.kind != Kind::view && checks_indices(graph_.nodes[node]) &&
        !needs_all_of(group, result_of(node)))
      return false;
    if (group.has_anchor)
      return info.kind == Kind::view || (info.kind == Kind::elementwise && !info.follows_rows);
    if (is_elementwise(node)) return true;
    const std::set<size_t> rows = rows_in(group, node, trace);
    return rows.size() == trace.rows.size() && rows == group.rows.value_or(rows);
  }

  void add_producer(Group& group, size_t node, const topi::AxisTrace& trace) const {
    group.nodes.push_back(node);
    if (group.has_anchor) return;
    if (trace.has_reduction) group.rows = rows_in(group, node, trace);
    const Node& producer = graph_.nodes[node];
    const AxisMap to_result = group.axis_maps.at(result_of(node));
    for (size_t i = 0; i < producer.inputs.size(); ++i) {
      const auto to_input = trace.maps.find(producer.definition->inputs[i]);
      const AxisMap map = map_to_vector(to_result, [&](std::optional<size_t> axis) {
        return axis && to_input != trace.maps.end() ? to_input->second[*axis] : std::nullopt;
      });
      const auto [entry, is_new] = group.axis_maps.try_emplace(producer.inputs[i], map);
      if (!is_new) entry->second = topi::common_axes(entry->second, map);
    }
  }

  Node merge(const std::vector<size_t>& members) const {
    if (members.size() == 1) return graph_.nodes[members[0]];
    Node merged{.outputs = graph_.nodes[members.back()].outputs};
    std::vector<std::string> ops;
    Tensors placeholders;
    std::unordered_map<ValueId, Tensor> tensors;
    for (const size_t member : members) {
      const Node& node = graph_.nodes[member];
      for (const ValueId input : node.inputs) {
        if (tensors.contains(input)) continue;
        merged.inputs.push_back(input);
        placeholders.push_back(tensors[input] = placeholder_for(graph_.values[input]));
      }
      tensors[result_of(member)] = call(
          *node.definition, map_to_vector(node.inputs, [&](ValueId input) { return tensors.at(input); }))[0];
      merged.origins = concatenate(std::move(merged.origins), node.origins);
      if (infos_[member].kind != Kind::view) push_unique(ops, node.op);
    }
    merged.op = ops.empty() ? graph_.nodes[members.back()].op : join(ops, std::identity(), "_");
    define_node(merged, placeholders, {tensors.at(merged.outputs[0])});
    return merged;
  }

  const Graph& graph_;
  std::vector<NodeInfo> infos_;
  std::vector<std::set<size_t>> users_;  ///< By value.
  std::vector<bool> escapes_;            ///< By value: whether it is an output of the graph.
  std::vector<Group> groups_;
  std::vector<std::vector<size_t>> groups_of_;  ///< By node. Only a view is in several.
};

}  // namespace

void fuse(Graph& graph) {
  for (Node& node : graph.nodes) {
    for (Graph& region : node.regions) fuse(region);
  }
  graph.nodes = Fuser(graph).merged_nodes();
}

}  // namespace heddle::relay
