// Inlining of model-local functions.

#include <unordered_map>

#include "importer/limits.h"
#include "importer/structure.h"
#include "support/containers.h"
#include "support/error.h"

namespace heddle::importer {
namespace {

/// One call of a function: what the names and attribute references in its body stand for.
struct Frame {
  std::string prefix;
  std::unordered_map<std::string, std::string> arguments;
  FileAttributes attributes;
  std::string module;

  std::string rename(const std::string& name) const {
    const auto found = arguments.find(name);
    if (found != arguments.end()) return found->second;
    return name.empty() ? name : prefix + name;
  }
};

/// Checks the limits before anything is inlined, since calls within calls multiply.
class Sizer {
 public:
  struct Size {
    size_t nodes = 0;
    size_t depth = 0;  ///< Of calls.
  };

  explicit Sizer(const std::map<std::string, FileFunction>& functions) : functions_(functions) {}

  Size size_of(const std::vector<FileNode>& nodes) {
    Size total;
    const auto add = [&](const Size& part) {
      total = {total.nodes + part.nodes, std::max(total.depth, part.depth)};
    };
    for (const FileNode& node : nodes) {
      add(functions_.contains(node.op) ? size_of_call(node.op) : Size{.nodes = 1});
      for (const FileGraph* subgraph : subgraphs_of(node)) add(size_of(subgraph->nodes));
      if (total.nodes > most_nodes) fail("the model's functions expand to more than {} nodes", most_nodes);
    }
    return total;
  }

 private:
  Size size_of_call(const std::string& name) {
    if (contains(open_calls_, name)) fail("function \"{}\" calls itself", name);
    if (!sizes_.contains(name) && open_calls_.size() < most_nesting) {
      open_calls_.push_back(name);
      const Size body = size_of(functions_.at(name).nodes);
      open_calls_.pop_back();
      sizes_[name] = {body.nodes + 1, body.depth + 1};
    }
    if (!sizes_.contains(name) || sizes_[name].depth > most_nesting)
      fail("functions are nested more than {} deep", most_nesting);
    return sizes_[name];
  }

  const std::map<std::string, FileFunction>& functions_;
  std::vector<std::string> open_calls_;
  std::map<std::string, Size> sizes_;
};

class Inliner {
 public:
  explicit Inliner(const std::map<std::string, FileFunction>& functions) : functions_(functions) {}

  FileGraph expand(const FileGraph& graph, const Frame& frame) {
    FileGraph result{.inputs = graph.inputs, .outputs = graph.outputs};
    for (DeclaredValue& input : result.inputs) input.name = frame.rename(input.name);
    for (DeclaredValue& output : result.outputs) output.name = frame.rename(output.name);
    for (const auto& [name, contents] : graph.initializers)
      result.initializers[frame.rename(name)] = contents;
    for (const FileNode& node : graph.nodes) append(node, frame, result.nodes);
    return result;
  }

 private:
  void append(const FileNode& original, const Frame& frame, std::vector<FileNode>& nodes) {
    FileNode node = bound(original, frame);
    const auto function = functions_.find(node.op);
    if (function == functions_.end()) {
      nodes.push_back(std::move(node));
    } else {
      append_call(node, function->second, nodes);
    }
  }

  FileNode bound(const FileNode& node, const Frame& frame) {
    const auto rename = [&](const std::string& name) { return frame.rename(name); };
    FileNode result{node.name.empty() ? "" : frame.prefix + node.name, node.op, node.opset,
                    map_to_vector(node.inputs, rename), map_to_vector(node.outputs, rename)};
    result.module = node.module.empty() ? frame.module : node.module;
    for (const auto& [name, value] : node.attributes) {
      if (const auto* reference = std::get_if<AttributeReference>(&value)) {
        const auto given = frame.attributes.find(reference->name);
        if (given != frame.attributes.end()) result.attributes[name] = given->second;
      } else if (const auto* subgraph = std::get_if<Subgraph>(&value)) {
        result.attributes[name] = std::make_shared<const FileGraph>(expand(**subgraph, frame));
      } else {
        result.attributes[name] = value;
      }
    }
    return result;
  }

  void append_call(const FileNode& call, const FileFunction& function, std::vector<FileNode>& nodes) {
    if (call.inputs.size() > function.inputs.size() || call.outputs.size() > function.outputs.size())
      fail("{} has more inputs or outputs than its function", describe(call));

    // Node names need not differ, so the number keeps the values of two calls apart.
    Frame frame{.prefix = fmt::format("{}#{}/", call.name.empty() ? call.op : call.name, ++calls_),
                .attributes = call.attributes,
                .module = call.module};
    frame.attributes.insert(function.defaults.begin(), function.defaults.end());
    for (size_t i = 0; i < function.inputs.size(); ++i)
      frame.arguments[function.inputs[i]] = i < call.inputs.size() ? call.inputs[i] : "";
    for (size_t i = 0; i < call.outputs.size(); ++i) {
      if (call.outputs[i].empty()) continue;
      const auto [entry, is_new] = frame.arguments.emplace(function.outputs[i], call.outputs[i]);
      if (!is_new) nodes.push_back({call.name, "Identity", newest_opset, {entry->second}, {call.outputs[i]}});
    }
    for (const FileNode& node : function.nodes) append(node, frame, nodes);
  }

  const std::map<std::string, FileFunction>& functions_;
  size_t calls_ = 0;
};

}  // namespace

FileGraph inline_functions(File file) {
  if (file.functions.empty()) return std::move(file.graph);
  Sizer(file.functions).size_of(file.graph.nodes);
  return Inliner(file.functions).expand(file.graph, {});
}

}  // namespace heddle::importer
