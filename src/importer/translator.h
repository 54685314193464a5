#pragma once

#include "importer/file.h"
#include "importer/known_values.h"
#include "support/names.h"

namespace heddle::importer {

/// Builds a graph from sorted, supported nodes, and knows which value each name stands for.
class Translator {
 public:
  explicit Translator(relay::Graph& graph) : graph_(graph), known_(graph), scopes_(1) {}

  relay::Graph& graph() { return graph_; }
  KnownValues& known_values() { return known_; }

  void bind(const std::string& name, relay::ValueId value) { scopes_.back()[name] = value; }
  std::optional<relay::ValueId> find(const std::string& name) const;

  /// A symbolic extent whose name no other has.
  tir::Var new_dim(const std::string& name, tir::Interval range) {
    return tir::make_dim(dim_names_.fresh(name), range);
  }

  /// Adds the initializers and nodes of a graph whose inputs are bound.
  void translate(const FileGraph& source);
  /// The same in a scope of its own. Gives the subgraph's results.
  std::vector<relay::ValueId> translate_subgraph(const FileGraph& source);

 private:
  relay::Graph& graph_;
  KnownValues known_;
  NameSupply dim_names_;
  std::vector<std::unordered_map<std::string, relay::ValueId>> scopes_;
};

}  // namespace heddle::importer
