#include "driver/order.h"

#include <numeric>
#include <set>

#include "support/containers.h"
#include "tir/extents.h"

namespace heddle::driver {

using relay::Graph;
using relay::Node;
using relay::ValueId;
using Order = std::vector<size_t>;

namespace {

/// What a graph says about the order of its nodes, and about the space that they need.
struct Dependences {
  Dependences(const Graph& graph, const Node* owner);

  std::vector<std::vector<ValueId>> reads;  ///< By node, each value once.
  std::vector<std::vector<size_t>> before;  ///< By node: those that it must follow.
  std::vector<std::vector<size_t>> after;
  std::vector<std::optional<ValueId>> overwrites;  ///< By node: a value whose place its result wants.
  std::vector<std::vector<size_t>> watchers;       ///< By value: the nodes that read or overwrite it.
  std::vector<int> readers;                        ///< By value.
  std::vector<int64_t> bytes;                      ///< By value: what it takes in the arena.
};

Dependences::Dependences(const Graph& graph, const Node* owner)
    : reads(graph.nodes.size()),
      before(reads.size()),
      after(reads.size()),
      overwrites(reads.size()),
      watchers(graph.values.size()),
      readers(watchers.size()),
      bytes(watchers.size()) {
  const auto replaced = replaced_inputs(graph, owner);
  std::vector<std::optional<size_t>> producer(graph.values.size());
  std::optional<size_t> barrier;
  for (size_t at = 0; at < graph.nodes.size(); ++at) {
    const Node& node = graph.nodes[at];
    for (const ValueId input : node.inputs) {
      if (!watchers[input].empty() && watchers[input].back() == at) continue;
      reads[at].push_back(input);
      watchers[input].push_back(at);
      ++readers[input];
      if (producer[input]) before[at].push_back(*producer[input]);
    }
    for (const ValueId output : node.outputs) {
      producer[output] = at;
      bytes[output] = tir::most_bytes(graph.values[output].dtype, graph.values[output].shape);
      if (replaced.contains(output)) overwrites[at] = replaced.at(output);
    }
    if (node.as<relay::Update>()) overwrites[at] = node.inputs.back();
    if (overwrites[at]) watchers[*overwrites[at]].push_back(at);
    if (barrier) before[at].push_back(*barrier);
    if (!node.definition) {
      for (size_t earlier = barrier.value_or(0); earlier < at; ++earlier) before[at].push_back(earlier);
      barrier = at;
    }
    for (const size_t earlier : before[at]) after[earlier].push_back(at);
  }
  for (const relay::Output& output : graph.outputs) bytes[output.value] = 0;
}

/// Counts the live bytes as nodes run.
class Tally {
 public:
  Tally(const Graph& graph, const Dependences& facts)
      : graph_(graph), facts_(facts), readers_left_(facts.readers) {}

  int64_t peak() const { return peak_; }
  int readers_left(ValueId value) const { return readers_left_[value]; }

  /// Whether the value that the node would overwrite is still needed, so that its result must go elsewhere.
  bool is_premature(size_t node) const {
    const std::optional<ValueId> value = facts_.overwrites[node];
    return value && readers_left_[*value] > (contains(facts_.reads[node], *value) ? 1 : 0);
  }

  int64_t allocated_by(size_t node) const {
    int64_t bytes = 0;
    for (const ValueId output : graph_.nodes[node].outputs) {
      const relay::Value& value = graph_.values[output];
      bytes += is_premature(node) ? tir::most_bytes(value.dtype, value.shape) : facts_.bytes[output];
    }
    return bytes;
  }

  int64_t freed_by(size_t node) const {
    int64_t bytes = 0;
    for (const ValueId input : facts_.reads[node])
      bytes += readers_left_[input] == 1 ? facts_.bytes[input] : 0;
    return bytes;
  }

  void run(size_t node) {
    live_ += allocated_by(node);
    peak_ = std::max(peak_, live_);
    live_ -= freed_by(node);
    for (const ValueId input : facts_.reads[node]) --readers_left_[input];
  }

 private:
  const Graph& graph_;
  const Dependences& facts_;
  std::vector<int> readers_left_;
  int64_t live_ = 0;
  int64_t peak_ = 0;
};

/// Each node as late as it can be: just before the first that needs it.
Order depth_first_order(const Dependences& facts) {
  Order order;
  std::vector<size_t> visits(facts.before.size());
  for (size_t root = 0; root < visits.size(); ++root) {
    for (Order path(facts.after[root].empty() ? 1 : 0, root); !path.empty();) {
      const size_t node = path.back();
      const size_t next = visits[node]++;
      if (next == facts.before[node].size()) {
        order.push_back(node);
        path.pop_back();
      } else if (visits[facts.before[node][next]] == 0) {
        path.push_back(facts.before[node][next]);
      }
    }
  }
  return order;
}

/// Follows `base`, except that a node runs at once if it frees as much as it takes, and last if it is
/// premature.
Order greedy_order(const Graph& graph, const Dependences& facts, const Order& base) {
  enum class Urgency : uint8_t { now, in_turn, last };
  std::vector<std::pair<Urgency, size_t>> keys(base.size());
  for (size_t rank = 0; rank < base.size(); ++rank) keys[base[rank]].second = rank;
  std::set<std::pair<Urgency, size_t>> ready;
  Tally tally(graph, facts);
  const auto offer = [&](size_t node) {
    keys[node].first = tally.is_premature(node)                           ? Urgency::last
                       : tally.allocated_by(node) <= tally.freed_by(node) ? Urgency::now
                                                                          : Urgency::in_turn;
    ready.insert(keys[node]);
  };
  std::vector<size_t> awaited = map_to_vector(facts.before, [](const Order& nodes) { return nodes.size(); });
  for (const size_t node : base) {
    if (awaited[node] == 0) offer(node);
  }
  Order order;
  while (!ready.empty()) {
    const size_t node = order.emplace_back(base[ready.extract(ready.begin()).value().second]);
    tally.run(node);
    for (const ValueId input : facts.reads[node]) {
      if (tally.readers_left(input) > 1) continue;
      for (const size_t watcher : facts.watchers[input]) {
        if (ready.erase(keys[watcher]) != 0) offer(watcher);
      }
    }
    for (const size_t next : facts.after[node]) {
      if (--awaited[next] == 0) offer(next);
    }
  }
  return order;
}

}  // namespace

std::unordered_map<ValueId, ValueId> replaced_inputs(const Graph& graph, const Node* owner) {
  std::unordered_map<std::string, ValueId> input_named;
  for (const ValueId input : graph.inputs) input_named[graph.values[input].name] = input;
  std::unordered_map<std::string, ValueId> fed_by_output;
  for (const relay::State& state : graph.states) fed_by_output[state.output] = input_named.at(state.input);
  std::unordered_map<ValueId, ValueId> replaced;
  for (size_t i = 0; i < graph.outputs.size(); ++i) {
    const auto& [name, value] = graph.outputs[i];
    if (owner != nullptr && owner->as<relay::Loop>()) replaced[value] = graph.inputs[i];
    if (fed_by_output.contains(name)) replaced[value] = fed_by_output[name];
  }
  return replaced;
}

void order_for_memory(Graph& graph, const Node* owner) {
  for (Node& node : graph.nodes) {
    for (Graph& region : node.regions) order_for_memory(region, &node);
  }
  const Dependences facts(graph, owner);
  Order given(graph.nodes.size());
  std::iota(given.begin(), given.end(), 0);
  const std::vector orders{given, greedy_order(graph, facts, given),
                           greedy_order(graph, facts, depth_first_order(facts))};
  const auto peak_of = [&](const Order& order) {
    Tally tally(graph, facts);
    for (const size_t node : order) tally.run(node);
    return tally.peak();
  };
  const Order& best = *std::ranges::min_element(orders, {}, peak_of);
  graph.nodes = map_to_vector(best, [&](size_t node) { return std::move(graph.nodes[node]); });
}

}  // namespace heddle::driver
