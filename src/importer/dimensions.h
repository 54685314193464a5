#pragma once

#include "importer/model.h"
#include "relay/graph.h"
#include "tir/rewrite.h"

namespace heddle::importer {

/// The extents of a model's inputs. Each name starts as a size or as a symbol of its own, and becomes a
/// formula of the others once the graph turns out to need that.
class Dimensions {
 public:
  Dimensions(const std::vector<DeclaredValue>& inputs, const ImportOptions& options);

  tir::Shape shape_of(const DeclaredValue& input) const;

  /// Solves the equations that the graph's checks state. If that changes a shape, the graph is out of date.
  bool unify(const relay::Graph& graph);
  /// Starts the graph with every check that the inputs' shapes decide, each once, so that a run which fails
  /// one has done nothing. Among them are the ranges that were given to names which are now formulas.
  void check_first(relay::Graph& graph) const;

  /// Ranges for the names that follow from `given`, by what was unified or else by their own text.
  SizeRanges implied_by(const SizeRanges& given) const;

 private:
  std::vector<DeclaredDim> dims_of(const DeclaredValue& input) const;
  void declare(const std::string& name);
  bool is_given(const tir::Var& symbol) const { return options_.dims.contains(symbol->name); }
  bool is_decided(const tir::Expr& condition) const;
  std::vector<relay::Node> range_checks() const;
  bool solve(const tir::Expr& left, const tir::Expr& right);
  bool merge(const tir::Var& dropped, const tir::Var& kept);
  void replace(const tir::Var& symbol, const tir::Expr& value);

  const ImportOptions& options_;
  std::map<std::string, tir::Expr> extents_;
  std::vector<tir::Var> symbols_;  ///< Those still in use, in the order of their first axes.
  tir::Substitution replaced_;
};

}  // namespace heddle::importer
