#pragma once

#include <functional>
#include <variant>

#include "importer/model.h"

/// The contents of an ONNX file as plain structs, so that only the reader needs protobuf.
namespace heddle::importer {

inline constexpr int oldest_opset = 7;
inline constexpr int newest_opset = 29;

struct FileGraph;
struct Operator;
using Subgraph = std::shared_ptr<const FileGraph>;

/// In a function's body: stands for an attribute of the call.
struct AttributeReference {
  std::string name;
};

/// `std::monostate` stands for the kinds that no supported operator takes.
using FileAttribute =
    std::variant<std::monostate, int64_t, double, std::string, Array, std::vector<int64_t>,
                 std::vector<double>, std::vector<std::string>, Subgraph, AttributeReference>;
using FileAttributes = std::map<std::string, FileAttribute>;

struct FileNode {
  std::string name;
  /// With its domain in front unless that is the default one, and any overload behind: "my.ops.Block:v2".
  std::string op;
  int opset = 0;                     ///< The version of the default domain, where the node stands.
  std::vector<std::string> inputs;   ///< An empty name is an optional value that is left out.
  std::vector<std::string> outputs;  ///< Likewise.
  FileAttributes attributes;
  std::string module;  ///< The path that PyTorch records, if any: "encoder.layer.0.output".
  std::shared_ptr<const Operator> registered;  ///< The user's own operator for `op`, if there is one.
};

struct FileGraph {
  std::vector<DeclaredValue> inputs;  ///< Without those that have an initializer.
  std::vector<DeclaredValue> outputs;
  std::map<std::string, Array> initializers;
  std::vector<FileNode> nodes;
};

struct FileFunction {
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  FileAttributes defaults;
  std::vector<FileNode> nodes;
};

struct File {
  FileGraph graph;
  std::map<std::string, FileFunction> functions;  ///< By the `op` of the nodes that call them.
};

File read_file(const std::filesystem::path& path);
/// With no folder to look in, external data is an error.
File parse_file(std::string_view serialized);

/// The element type that ONNX gives that number. Throws, with its name, if Heddle has no such type.
DType dtype_of_onnx(int64_t number);

/// The module path in the text that PyTorch's exporter keeps as a node's `pkg.torch.onnx.name_scopes`.
std::string module_in_scopes(std::string_view scopes);
/// The same in a node's name from the TorchScript exporter. Empty if it is not such a name.
std::string module_in_name(std::string_view name);

/// The `op` of a node that has no overload.
std::string qualified_op(const std::string& domain, const std::string& type);

/// The node's name or, if it has none, that of its first result.
std::string display_name(const FileNode& node);
/// `MatMul "node_7" in encoder.proj`.
std::string describe(const FileNode& node);
std::vector<const FileGraph*> subgraphs_of(const FileNode& node);
/// Calls `edit` on the graph and on a copy of each subgraph, which then replaces it.
void edit_all(FileGraph& graph, const std::function<void(FileGraph&)>& edit);

}  // namespace heddle::importer
