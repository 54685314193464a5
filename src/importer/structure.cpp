#include "importer/structure.h"

#include <queue>
#include <unordered_map>
#include <unordered_set>

#include "importer/limits.h"
#include "importer/operators.h"
#include "support/containers.h"
#include "support/error.h"

namespace heddle::importer {
namespace {

using Names = std::unordered_set<std::string>;

/// The node's inputs, and the values that its subgraphs take from outside.
std::vector<std::string> names_read_by(const FileNode& node) {
  std::vector<std::string> names = node.inputs;
  for (const FileGraph* subgraph : subgraphs_of(node)) {
    Names local;
    std::vector<std::string> read = map_to_vector(subgraph->outputs, &DeclaredValue::name);
    for (const DeclaredValue& input : subgraph->inputs) local.insert(input.name);
    for (const auto& [name, contents] : subgraph->initializers) local.insert(name);
    for (const FileNode& inner : subgraph->nodes) {
      local.insert(inner.outputs.begin(), inner.outputs.end());
      read = concatenate(std::move(read), names_read_by(inner));
    }
    std::erase_if(read, [&](const std::string& name) { return local.contains(name); });
    names = concatenate(std::move(names), read);
  }
  std::erase(names, "");
  return names;
}

class Sorter {
 public:
  /// In a subgraph, a name that is not defined belongs to the graph around it, which has checked it.
  Sorter(FileGraph& graph, bool is_subgraph)
      : graph_(graph), is_subgraph_(is_subgraph), sources_(graph.nodes.size()) {
    for (const DeclaredValue& input : graph.inputs) define(input.name, std::nullopt);
    for (const auto& [name, contents] : graph.initializers) define(name, std::nullopt);
    for (size_t i = 0; i < graph.nodes.size(); ++i) {
      for (const std::string& output : graph.nodes[i].outputs) define(output, i);
    }
    for (size_t i = 0; i < graph.nodes.size(); ++i) find_sources(i);
    for (const DeclaredValue& output : graph.outputs) {
      if (!is_subgraph && !producers_.contains(output.name))
        fail("nothing defines output \"{}\"", output.name);
    }
  }

  void sort() {
    std::vector<FileNode> sorted;
    for (const size_t i : order()) {
      sorted.push_back(std::move(graph_.nodes[i]));
      for (auto& [name, value] : sorted.back().attributes) {
        auto* subgraph = std::get_if<Subgraph>(&value);
        if (subgraph == nullptr) continue;
        FileGraph copy = **subgraph;
        Sorter(copy, true).sort();
        *subgraph = std::make_shared<const FileGraph>(std::move(copy));
      }
    }
    graph_.nodes = std::move(sorted);
  }

 private:
  void define(const std::string& name, std::optional<size_t> node) {
    if (name.empty() || producers_.emplace(name, node).second) return;
    if (node) fail("{} defines \"{}\" a second time", describe(graph_.nodes[*node]), name);
    fail("input \"{}\" is declared twice", name);
  }

  void find_sources(size_t node) {
    for (const std::string& name : names_read_by(graph_.nodes[node])) {
      const auto found = producers_.find(name);
      if (found == producers_.end()) {
        if (!is_subgraph_) fail("{} reads \"{}\", which nothing defines", describe(graph_.nodes[node]), name);
      } else if (const std::optional<size_t> producer = found->second) {
        sources_[node].push_back(*producer);
      }
    }
  }

  std::vector<size_t> order() const {
    std::vector<size_t> waiting = map_to_vector(sources_, [](const auto& sources) { return sources.size(); });
    std::vector<std::vector<size_t>> readers(sources_.size());
    std::priority_queue<size_t, std::vector<size_t>, std::greater<>> ready;
    for (size_t node = 0; node < sources_.size(); ++node) {
      for (const size_t source : sources_[node]) readers[source].push_back(node);
      if (waiting[node] == 0) ready.push(node);
    }
    std::vector<size_t> sorted;
    while (!ready.empty()) {
      sorted.push_back(ready.top());
      ready.pop();
      for (const size_t reader : readers[sorted.back()]) {
        if (--waiting[reader] == 0) ready.push(reader);
      }
    }
    if (sorted.size() < sources_.size()) report_cycle(waiting);
    return sorted;
  }

  /// Every node that still waits has a source that does too, so following them leads into a cycle.
  [[noreturn]] void report_cycle(const std::vector<size_t>& waiting) const {
    const auto waits = [&](size_t node) { return waiting[node] > 0; };
    size_t node = 0;
    while (!waits(node)) ++node;
    for (std::vector<bool> seen(waiting.size()); !seen[node];) {
      seen[node] = true;
      node = *std::ranges::find_if(sources_[node], waits);
    }
    fail("the graph has a cycle: {} depends on its own result", describe(graph_.nodes[node]));
  }

  FileGraph& graph_;
  bool is_subgraph_;
  std::unordered_map<std::string, std::optional<size_t>> producers_;
  std::vector<std::vector<size_t>> sources_;  ///< For each node, those that it reads.
};

using NodesByOp = std::map<std::string, std::vector<const FileNode*>>;

void collect_unsupported(const FileGraph& graph, NodesByOp& unsupported, size_t depth = 0) {
  if (depth > most_nesting) fail("subgraphs are nested more than {} deep", most_nesting);
  for (const FileNode& node : graph.nodes) {
    if (find_operator(node) == nullptr) unsupported[node.op].push_back(&node);
    for (const FileGraph* subgraph : subgraphs_of(node))
      collect_unsupported(*subgraph, unsupported, depth + 1);
  }
}

/// Finds the values whose contents are needed at compile time.
class NeededContents {
 public:
  bool contains(const std::string& name) const { return needed_.contains(name); }

  /// Adds the values that decide a shape in `graph`, or the contents of those that are already needed.
  void trace(const FileGraph& graph) {
    for (size_t i = graph.nodes.size(); i-- > 0;) trace(graph.nodes[i]);
  }

 private:
  void trace(const FileNode& node) {
    const Operator& row = *find_operator(node);
    const bool is_needed =
        std::ranges::any_of(node.outputs, [&](const std::string& name) { return contains(name); });
    for (size_t k = 0; k < node.inputs.size(); ++k) {
      const bool is_read = is_needed && !heddle::contains(row.type_only_inputs, k);
      if (is_read || heddle::contains(row.compile_time_inputs, k)) need_input(node, k);
    }
    if (has_branches_of_different_ranks(node)) need_input(node, 0);
    for (const FileGraph* subgraph : subgraphs_of(node)) {
      // A loop's body gives its condition first.
      const size_t skipped = node.op == "Loop" ? 1 : 0;
      for (size_t k = 0; k < node.outputs.size() && k + skipped < subgraph->outputs.size(); ++k) {
        if (contains(node.outputs[k])) needed_.insert(subgraph->outputs[k + skipped].name);
      }
      trace(*subgraph);
      while (trace_carried_values(node, *subgraph, skipped)) trace(*subgraph);
    }
  }

  static bool has_branches_of_different_ranks(const FileNode& node) {
    const std::vector<const FileGraph*> branches = subgraphs_of(node);
    return branches.size() == 2 &&
           !std::ranges::equal(branches[0]->outputs, branches[1]->outputs, [](const auto& a, const auto& b) {
             return !a.shape || !b.shape || a.shape->size() == b.shape->size();
           });
  }

  /// What a body needs of its inputs, it needs of their first values and of its own results. Says whether
  /// that added a result.
  bool trace_carried_values(const FileNode& node, const FileGraph& body, size_t skipped) {
    bool has_grown = false;
    for (size_t k = 2 * skipped; k < body.inputs.size(); ++k) {
      if (!contains(body.inputs[k].name)) continue;
      need_input(node, k + node.inputs.size() - std::min(node.inputs.size(), body.inputs.size()));
      if (k - skipped < body.outputs.size())
        has_grown |= needed_.insert(body.outputs[k - skipped].name).second;
    }
    return has_grown;
  }

  void need_input(const FileNode& node, size_t k) {
    if (k < node.inputs.size() && !node.inputs[k].empty()) needed_.insert(node.inputs[k]);
  }

  Names needed_;
};

}  // namespace

void sort_nodes(FileGraph& graph) { Sorter(graph, false).sort(); }

void remove_unneeded(FileGraph& graph) {
  Names needed;
  for (const DeclaredValue& output : graph.outputs) needed.insert(output.name);
  const auto is_needless = [&](const FileNode& node) {
    return std::ranges::none_of(node.outputs, [&](const std::string& name) { return needed.contains(name); });
  };
  for (size_t i = graph.nodes.size(); i-- > 0;) {
    if (is_needless(graph.nodes[i])) continue;
    for (const std::string& name : names_read_by(graph.nodes[i])) needed.insert(name);
  }
  std::erase_if(graph.nodes, is_needless);
  std::erase_if(graph.initializers, [&](const auto& weight) { return !needed.contains(weight.first); });
  std::erase_if(graph.inputs, [&](const DeclaredValue& input) { return !needed.contains(input.name); });
}

void require_supported_operators(const FileGraph& graph) {
  NodesByOp unsupported;
  collect_unsupported(graph, unsupported);
  if (unsupported.empty()) return;
  fail("unsupported operator{}: {}", unsupported.size() == 1 ? "" : "s",
       join(unsupported, [](const auto& entry) {
         const auto& [op, nodes] = entry;
         const std::string others = nodes.size() == 1 ? "" : fmt::format(" and {} more", nodes.size() - 1);
         return fmt::format("{} (node \"{}\"{})", op, display_name(*nodes[0]), others);
       }));
}

std::vector<std::string> find_shape_deciding_inputs(const FileGraph& graph) {
  NeededContents needed;
  needed.trace(graph);
  std::vector<std::string> inputs = map_to_vector(graph.inputs, &DeclaredValue::name);
  std::erase_if(inputs, [&](const std::string& name) { return !needed.contains(name); });
  return inputs;
}

}  // namespace heddle::importer
