#pragma once

#include <map>
#include <string>
#include <variant>
#include <vector>

#include "heddle/array.h"

namespace heddle::tools {

struct Subgraph {
  std::string serialized;
};

using Attributes =
    std::map<std::string, std::variant<int64_t, float, std::string, std::vector<int64_t>, Subgraph>>;

/// Serializes a small ONNX model, so that checks reach the compiler by the same door as users' models.
class OnnxWriter {
 public:
  void add_input(const std::string& name, DType dtype, const std::vector<int64_t>& shape);
  /// An input of a subgraph, which needs no type.
  void add_parameter(const std::string& name);
  void add_initializer(const std::string& name, const Array& array);
  void add_node(const std::string& op, const std::vector<std::string>& inputs,
                const std::vector<std::string>& outputs, const Attributes& attributes);
  void add_output(const std::string& name);

  std::string serialize(int opset) const;
  Subgraph as_subgraph() const { return {graph_}; }

 private:
  std::string graph_;
};

/// ONNX's number for an element type.
int64_t onnx_type(DType dtype);

}  // namespace heddle::tools
