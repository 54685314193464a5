#include "onnx_writer.h"

#include <array>
#include <bit>

namespace heddle::tools {
namespace {

// The numbers of fields in onnx.proto.
enum ModelField : uint8_t { model_ir_version = 1, model_graph = 7, model_opset = 8, opset_version = 2 };
enum GraphField : uint8_t { graph_node = 1, graph_initializer = 5, graph_input = 11, graph_output = 12 };
enum NodeField : uint8_t { node_input = 1, node_output = 2, node_op = 4, node_attribute = 5 };
enum AttributeField : uint8_t {
  attribute_name = 1,
  attribute_float = 2,
  attribute_int = 3,
  attribute_string = 4,
  attribute_graph = 6,
  attribute_ints = 8,
  attribute_kind = 20
};
enum TensorField : uint8_t { tensor_dims = 1, tensor_dtype = 2, tensor_name = 8, tensor_bytes = 9 };
enum ValueField : uint8_t { value_name = 1, value_type = 2 };
enum TypeField : uint8_t { type_tensor = 1, type_dtype = 1, type_shape = 2, shape_dim = 1, dim_size = 1 };

std::string varint(uint64_t value) {
  std::string bytes;
  for (; value > 127; value >>= 7) bytes += static_cast<char>(value | 128);
  return bytes + static_cast<char>(value);
}

std::string int_field(int number, int64_t value) { return varint(number << 3) + varint(value); }

std::string bytes_field(int number, std::string_view bytes) {
  return (varint(number << 3 | 2) + varint(bytes.size())).append(bytes);
}

std::string ints_field(int number, const std::vector<int64_t>& values) {
  std::string bytes;
  for (const int64_t value : values) bytes += int_field(number, value);
  return bytes;
}

std::string encode(float value) {
  const auto bytes = std::bit_cast<std::array<char, 4>>(value);
  return int_field(attribute_kind, 1) + varint(attribute_float << 3 | 5).append(bytes.data(), bytes.size());
}
std::string encode(int64_t value) { return int_field(attribute_kind, 2) + int_field(attribute_int, value); }
std::string encode(const std::string& value) {
  return int_field(attribute_kind, 3) + bytes_field(attribute_string, value);
}
std::string encode(const std::vector<int64_t>& values) {
  return int_field(attribute_kind, 7) + ints_field(attribute_ints, values);
}
std::string encode(const Subgraph& graph) {
  return int_field(attribute_kind, 5) + bytes_field(attribute_graph, graph.serialized);
}

std::string encode_value(const std::string& name, const std::string& tensor_type) {
  return bytes_field(value_name, name) + bytes_field(value_type, bytes_field(type_tensor, tensor_type));
}

}  // namespace

int64_t onnx_type(DType dtype) {
  constexpr std::array<int64_t, 13> in_order_of_dtype{9, 3, 5, 6, 7, 2, 4, 12, 13, 10, 16, 1, 11};
  return in_order_of_dtype.at(static_cast<size_t>(dtype));
}

void OnnxWriter::add_input(const std::string& name, DType dtype, const std::vector<int64_t>& shape) {
  std::string dims;
  for (const int64_t size : shape) dims += bytes_field(shape_dim, int_field(dim_size, size));
  const std::string type = int_field(type_dtype, onnx_type(dtype)) + bytes_field(type_shape, dims);
  graph_ += bytes_field(graph_input, encode_value(name, type));
}

void OnnxWriter::add_parameter(const std::string& name) {
  graph_ += bytes_field(graph_input, bytes_field(value_name, name));
}

void OnnxWriter::add_initializer(const std::string& name, const Array& array) {
  const std::string_view bytes(static_cast<const char*>(array.data()), array.bytes());
  graph_ +=
      bytes_field(graph_initializer, ints_field(tensor_dims, array.shape()) +
                                         int_field(tensor_dtype, onnx_type(array.dtype())) +
                                         bytes_field(tensor_name, name) + bytes_field(tensor_bytes, bytes));
}

void OnnxWriter::add_node(const std::string& op, const std::vector<std::string>& inputs,
                          const std::vector<std::string>& outputs, const Attributes& attributes) {
  std::string node = bytes_field(node_op, op);
  for (const std::string& name : inputs) node += bytes_field(node_input, name);
  for (const std::string& name : outputs) node += bytes_field(node_output, name);
  for (const auto& [name, value] : attributes) {
    const std::string encoded = std::visit([](const auto& held) { return encode(held); }, value);
    node += bytes_field(node_attribute, bytes_field(attribute_name, name) + encoded);
  }
  graph_ += bytes_field(graph_node, node);
}

void OnnxWriter::add_output(const std::string& name) {
  // The importer wants a type here, but infers the real one.
  graph_ += bytes_field(graph_output, encode_value(name, int_field(type_dtype, onnx_type(DType::f32))));
}

std::string OnnxWriter::serialize(int opset) const {
  constexpr int ir_version = 10;
  return int_field(model_ir_version, ir_version) + bytes_field(model_graph, graph_) +
         bytes_field(model_opset, int_field(opset_version, opset));
}

}  // namespace heddle::tools
