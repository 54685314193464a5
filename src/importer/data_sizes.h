#pragma once

#include <map>
#include <unordered_map>

#include "importer/known_values.h"
#include "importer/model.h"
#include "importer/value_ranges.h"

namespace heddle::importer {

class Call;

/// Turns integers that are computed from data into symbolic extents, which each run measures. It follows
/// shape arithmetic back to where the data comes in, so that all uses of one number share a symbol.
class DataSizes {
 public:
  DataSizes(relay::Graph& graph, KnownValues& known, const ImportOptions& options)
      : graph_(graph), known_(known), ranges_(graph, known), options_(options) {}

  /// The elements of a small value, as i64. One with no bound is cut off at 2^40, far beyond any axis.
  tir::Shape positions(Call& call, relay::ValueId value);
  /// The same for sizes that memory is planned for. Throws an OpenSize if one has no upper bound.
  tir::Shape extents(Call& call, relay::ValueId value);
  /// Whether an element has no upper bound because it is shape arithmetic on an input's contents.
  bool follows_an_input(Call& call, relay::ValueId value);

  /// To be called when the nodes from `first` on have left the graph.
  void forget_nodes_from(size_t first);

 private:
  using Elements = std::vector<tir::Expr>;

  /// One element that is not a formula of others.
  struct Unknown {
    relay::ValueId value = 0;
    int64_t position = 0;
    std::string name;
    const Unknown* cause = nullptr;  ///< An unknown with no bound, which keeps this one from being a formula.
    tir::Var symbol;                 ///< Once it is measured,
    size_t measured_at = 0;          ///< by this node.
  };

  /// Formulas of stand-ins for the unknowns. Floats that are not such formulas give nothing.
  std::optional<Elements> elements(Call& call, relay::ValueId value, int depth = 0);
  std::optional<Elements> derive(Call& call, relay::ValueId value, int depth);
  bool is_usable(const tir::Expr& element) const;
  std::vector<tir::Var> stand_ins_in(const tir::Expr& element) const;
  /// The first source of a missing bound.
  const Unknown* cause_in(const tir::Expr& element) const;
  const Unknown* cause_of_open_extent(Call& call, relay::ValueId value);
  std::string name_of(relay::ValueId value, int64_t position) const;
  tir::Var stand_in_for(Call& call, relay::ValueId value, int64_t position, const Unknown* cause);
  tir::Var measure(Call& call, const tir::Var& stand_in);

  relay::Graph& graph_;
  KnownValues& known_;
  ValueRanges ranges_;
  const ImportOptions& options_;
  std::unordered_map<relay::ValueId, std::optional<Elements>> elements_;
  std::map<std::pair<relay::ValueId, int64_t>, tir::Var> stand_ins_;
  std::unordered_map<tir::Var, Unknown> unknowns_;  ///< By stand-in.
  std::map<std::string, int> uses_of_name_;
};

}  // namespace heddle::importer
