#pragma once

#include <unordered_map>

#include "runtime/size.h"
#include "tir/expr.h"

namespace heddle::driver {

/// Turns extents into formulas that the runtime evaluates, and lists the dimensions that they name.
class Sizes {
 public:
  explicit Sizes(std::vector<runtime::Dimension>& dims) : dims_(dims) {}

  /// Makes a symbol known from here on, and gives its index.
  int64_t declare(const tir::Var& dim);
  /// Throws if nothing has given the symbol a value.
  int64_t index_of(const tir::Var& dim) const;
  /// Throws if the extent is not integer arithmetic on known symbols.
  runtime::Size operator()(const tir::Expr& extent) const;
  std::vector<runtime::Size> operator()(const tir::Shape& shape) const;

 private:
  void append(const tir::Expr& expr, std::vector<runtime::Size::Term>& terms) const;

  std::vector<runtime::Dimension>& dims_;
  std::unordered_map<tir::Var, int64_t> indices_;
};

}  // namespace heddle::driver
