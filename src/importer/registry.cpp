#include "importer/registry.h"

#include <map>
#include <memory>
#include <mutex>
#include <utility>

#include "importer/structure.h"
#include "support/error.h"

namespace heddle::importer {
namespace {

using Rows = std::map<std::string, std::shared_ptr<const Operator>>;

/// A row may call into Python, so none is destroyed under the lock, or at exit.
struct Registry {
  static Registry& instance() {
    static auto* const registry = new Registry;
    return *registry;
  }

  Rows::node_type take(const std::string& op) {
    const std::scoped_lock lock(mutex);
    return rows.extract(op);
  }

  std::shared_ptr<const Operator> exchange(const std::string& op, std::shared_ptr<const Operator> row) {
    const std::scoped_lock lock(mutex);
    return std::exchange(rows[op], std::move(row));
  }

  Rows copy() {
    const std::scoped_lock lock(mutex);
    return rows;
  }

  std::mutex mutex;
  Rows rows;
};

void attach(const Rows& rows, FileGraph& graph) {
  for (FileNode& node : graph.nodes) {
    if (rows.contains(node.op)) node.registered = rows.at(node.op);
  }
}

}  // namespace

void register_operator(const std::string& op, Convert convert) {
  Registry::instance().exchange(op,
                                std::make_shared<const Operator>(Operator{.convert = std::move(convert)}));
}

void unregister_operator(const std::string& op) {
  if (Registry::instance().take(op).empty()) fail("no operator is registered for {}", op);
}

FileGraph resolve_operators(File file) {
  const Rows rows = Registry::instance().copy();
  for (const auto& [op, row] : rows) file.functions.erase(op);
  FileGraph graph = inline_functions(std::move(file));
  if (!rows.empty()) edit_all(graph, [&](FileGraph& part) { attach(rows, part); });
  return graph;
}

}  // namespace heddle::importer
