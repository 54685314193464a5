#pragma once

#include <variant>

#include "tir/compute.h"

namespace heddle::importer {

using tir::Expr;
using tir::Shape;
using tir::Tensor;
using Tensors = std::vector<Tensor>;

/// An ONNX sequence. It exists only during import: the graph has just the tensors that it lists.
struct Sequence {
  struct Part {
    Tensor tensor;
    bool is_stack = false;  ///< Whether it holds one item for each index of its first axis, or is one item.
  };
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
