#include "importer/operators.h"

namespace heddle::importer {
namespace {

std::map<std::string_view, Operator> make_table() {
  std::map<std::string_view, Operator> table;
  for (const auto family : {attention_operators, control_operators, creation_operators, detection_operators,
                            elementwise_operators, fourier_operators, indexing_operators, movement_operators,
                            normalization_operators, product_operators, quantization_operators,
                            random_operators, recurrent_operators, reduction_operators, resize_operators,
                            selection_operators, sequence_operators, text_operators, window_operators}) {
    for (const Operator& row : family()) table.emplace(row.name, row);
  }
  return table;
}

}  // namespace

const Operator* find_operator(const FileNode& node) {
  if (node.registered) return node.registered.get();
  static const std::map<std::string_view, Operator> table = make_table();
  const auto found = table.find(node.op);
  return found == table.end() ? nullptr : &found->second;
}

}  // namespace heddle::importer
