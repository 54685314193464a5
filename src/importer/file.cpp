#include "importer/file.h"

#include <array>
#include <functional>

#include "relay/printer.h"
#include "support/dtype.h"
#include "support/error.h"

namespace heddle::importer {
namespace {

std::vector<std::string_view> split(std::string_view text, char separator) {
  std::vector<std::string_view> pieces;
  for (size_t end = 0; (end = text.find(separator)) != std::string_view::npos; text.remove_prefix(end + 1))
    pieces.push_back(text.substr(0, end));
  pieces.push_back(text);
  return pieces;
}

}  // namespace

DType dtype_of_onnx(int64_t number) {
  // clang-format off
  static constexpr auto names = std::to_array<std::string_view>({
      "undefined", "f32", "u8", "i8", "u16", "i16", "i32", "i64", "string", "bool", "f16", "f64", "u32", "u64",
      "complex64", "complex128", "bf16", "float8e4m3fn", "float8e4m3fnuz", "float8e5m2", "float8e5m2fnuz",
      "uint4", "int4", "float4e2m1", "float8e8m0", "uint2", "int2"});
  // clang-format on
  if (number < 0 || number >= std::ssize(names)) fail("element type number {} is not supported", number);
  if (const auto dtype = dtype_named(names.at(number))) return *dtype;
  fail("element type {} is not supported", names.at(number));
}

// "['', 'encoder', 'encoder.proj', 'linear']": whole paths, outermost first, and then the operator.
std::string module_in_scopes(std::string_view scopes) {
  const std::vector<std::string_view> pieces = split(scopes, '\'');
  return std::string(pieces.size() < 5 ? "" : pieces[pieces.size() - 4]);
}

// "/encoder/layers/layers.0/proj/MatMul": the member of a list repeats the list's name.
std::string module_in_name(std::string_view name) {
  if (!name.starts_with('/')) return "";
  const std::vector<std::string_view> pieces = split(name, '/');
  std::vector<std::string_view> path;
  for (size_t i = 1; i + 1 < pieces.size(); ++i) {
    if (!pieces[i + 1].starts_with(std::string(pieces[i]) + '.')) path.push_back(pieces[i]);
  }
  return join(path, std::identity(), ".");
}

std::string display_name(const FileNode& node) {
  return node.name.empty() && !node.outputs.empty() ? node.outputs[0] : node.name;
}

std::string describe(const FileNode& node) {
  return relay::describe(relay::Origin{.op = node.op, .name = display_name(node), .module = node.module});
}

std::vector<const FileGraph*> subgraphs_of(const FileNode& node) {
  std::vector<const FileGraph*> subgraphs;
  for (const auto& [name, value] : node.attributes) {
    if (const auto* subgraph = std::get_if<Subgraph>(&value)) subgraphs.push_back(subgraph->get());
  }
  return subgraphs;
}

void edit_all(FileGraph& graph, const std::function<void(FileGraph&)>& edit) {
  edit(graph);
  for (FileNode& node : graph.nodes) {
    for (auto& [name, value] : node.attributes) {
      auto* subgraph = std::get_if<Subgraph>(&value);
      if (subgraph == nullptr) continue;
      FileGraph copy = **subgraph;
      edit_all(copy, edit);
      *subgraph = std::make_shared<const FileGraph>(std::move(copy));
    }
  }
}

}  // namespace heddle::importer
