#pragma once

#include <optional>
#include <string_view>
#include <variant>
#include <vector>

#include "tir/compute.h"

namespace heddle::importer {

using tir::Expr;
using tir::Shape;
using tir::Tensor;
using Tensors = std::vector<Tensor>;

/// Any number of a sequence's items, in one tensor.
struct Run {
  Tensor items;  ///< One for each index of the first axis, in the corner that starts at index 0.
  tir::Var index;
  Shape shape;  ///< Of item `index`. Where items differ in size, it may load from tensors.

  const Expr& count() const { return items.shape()[0]; }
};

/// An ONNX sequence. It exists only during import: the graph has just the tensors that it lists.
struct Sequence {
  using Part = std::variant<Tensor, Run>;
  std::vector<Part> parts;
  /// In a loop's region: stands for the items from before this trip, which come first and cannot be read.
  std::optional<Tensor> earlier;
};

/// What a name stands for. An optional is its element, or `std::monostate` if it has none.
using Operand = std::variant<std::monostate, Tensor, Sequence>;
using Operands = std::vector<Operand>;

/// Throws if the operand is of another kind. `what` names it.
const Tensor& tensor_in(const Operand& operand, std::string_view what);
const Sequence& sequence_in(const Operand& operand, std::string_view what);

}  // namespace heddle::importer
