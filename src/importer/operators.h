#pragma once

#include <functional>

#include "importer/call.h"

namespace heddle::importer {

using Convert = std::function<Results(Call&)>;

/// One row of the importer's table: an ONNX operator, at all its opsets.
struct Operator {
  std::string_view name;
  Convert convert;
  /// Inputs whose contents `convert` reads, such as the shape of a Reshape.
  std::vector<size_t> compile_time_inputs;
  /// Inputs whose contents do not affect the results, such as that of Shape.
  std::vector<size_t> type_only_inputs;
};

using Operators = std::vector<Operator>;

/// The row that a user registered for the node, or else Heddle's own. Null if there is neither.
const Operator* find_operator(const FileNode& node);

/// The families, each in a file of its own under operators/.
Operators attention_operators();
Operators control_operators();
Operators creation_operators();
Operators detection_operators();
Operators elementwise_operators();
Operators fourier_operators();
Operators indexing_operators();
Operators movement_operators();
Operators normalization_operators();
Operators product_operators();
Operators quantization_operators();
Operators random_operators();
Operators recurrent_operators();
Operators reduction_operators();
Operators resize_operators();
Operators selection_operators();
Operators sequence_operators();
Operators text_operators();
Operators window_operators();

}  // namespace heddle::importer
