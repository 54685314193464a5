#pragma once

#include <functional>
#include <optional>
#include <unordered_map>
#include <vector>

#include "relay/builder.h"
#include "tir/analyzer.h"

namespace heddle::relay {

/// The elements of a graph's values as formulas in those of earlier values, so that a pass can ask what a
/// group of nodes computes, however it is spelled. It sees the graph as it was at the start.
class Formulas {
 public:
  explicit Formulas(const Graph& graph);

  /// The placeholder that formulas load a value from.
  tir::Tensor tensor_of(ValueId value) { return placeholders_.of(value); }
  /// The value that `expr` is an element of, if it is one.
  std::optional<ValueId> value_in(const tir::Expr& expr) const {
    return placeholders_.value_of(expr->buffer);
  }
  /// The position of the node that gives a value, if that is open.
  std::optional<size_t> producer_of(ValueId value) const { return producers_[value]; }

  /// What the producer of a value computes for one element. Its reductions stay loads, of tensors that have a
  /// definition.
  tir::Expr open(const tir::Expr& element, const tir::Analyzer& known);
  /// Opens the values that `accepts` takes, and those behind them.
  tir::Expr open_all(const tir::Expr& expr, const tir::Analyzer& known,
                     const std::function<bool(ValueId)>& accepts);
  /// One term of a reduction that `open` has left, at the given values of its axes.
  tir::Expr term_of(const tir::Expr& reduction, const tir::Indices& position, const tir::Analyzer& known);

  /// Gives `node` the definition of `result`, and as its inputs the values which that reads.
  void define(Node& node, const tir::Tensor& result) const;

 private:
  const tir::Tensor& definition_of(ValueId value);
  tir::Expr without_stages(const tir::Expr& expr, const tir::Analyzer& known);

  const Graph& graph_;
  std::vector<std::optional<size_t>> producers_;
  Placeholders placeholders_;
  std::unordered_map<ValueId, tir::Tensor> definitions_;
};

/// `expr` without the conversions between floats around it.
tir::Expr without_rounding(const tir::Expr& expr);

/// `rest * factor`, where the factor is a finite constant other than 0.
struct Scaled {
  tir::Expr rest;
  double factor = 1;
};
/// Takes all such factors off a float, and with them the conversions that widen it or, if `rounds`, all.
Scaled split_factor(const tir::Expr& expr, bool rounds);

}  // namespace heddle::relay
