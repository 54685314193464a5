#pragma once

#include "importer/data_sizes.h"
#include "importer/file.h"
#include "importer/known_values.h"
#include "importer/operand.h"
#include "support/names.h"

namespace heddle::importer {

/// Builds a graph from sorted, supported nodes, and knows what each name stands for. A subgraph's nodes join
/// the same graph; to make a region of them, they are taken out again.
class Translator {
 public:
  Translator(relay::Graph& graph, const ImportOptions& options)
      : graph_(graph), known_(graph), data_sizes_(graph, known_, options), scopes_(1) {}

  relay::Graph& graph() { return graph_; }
  KnownValues& known_values() { return known_; }
  DataSizes& data_sizes() { return data_sizes_; }

  void bind(const std::string& name, relay::ValueId value) { bind(name, placeholder(value)); }
  void bind(const std::string& name, Operand operand) { scopes_.back()[name] = std::move(operand); }
  /// Throws if the name stands for anything but a tensor.
  std::optional<relay::ValueId> find(const std::string& name) const;
  const Operand& operand(const std::string& name) const;

  /// A new tensor that stands for the value.
  Tensor placeholder(relay::ValueId value);
  relay::ValueId value_of(const Tensor& placeholder) const { return meanings_.at(placeholder).value; }
  /// The placeholders that `tensor` is computed from, in the order that they were made.
  Tensors placeholders_behind(const Tensor& tensor) const;

  /// A symbolic extent whose name no other has.
  tir::Var new_dim(const std::string& name, tir::Interval range) {
    return tir::make_dim(dim_names_.fresh(name), range);
  }

  /// Adds the initializers and nodes of a graph whose inputs are bound.
  void translate(const FileGraph& source);
  /// The same in a scope of its own. Gives the subgraph's results.
  Operands translate_subgraph(const FileGraph& source, const Operands& inputs);

  /// For each loop whose body is being translated, the number of the trip.
  std::vector<Expr>& iterations() { return iterations_; }

  size_t node_count() const { return graph_.nodes.size(); }
  /// Removes the nodes that were added since there were `count`, and gives them.
  std::vector<relay::Node> take_nodes_since(size_t count);

 private:
  std::string inputs_unless_named(const FileNode& node, std::string_view message) const;
  struct Meaning {
    relay::ValueId value = 0;
    size_t order = 0;
  };

  const Operand* find_operand(const std::string& name) const;

  relay::Graph& graph_;
  KnownValues known_;
  DataSizes data_sizes_;
  NameSupply dim_names_;
  std::vector<std::unordered_map<std::string, Operand>> scopes_;
  std::unordered_map<Tensor, Meaning> meanings_;
  std::vector<Expr> iterations_;
  size_t translated_nodes_ = 0;
};

}  // namespace heddle::importer
