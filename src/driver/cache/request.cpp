// Each struct is taken apart by a structured binding, so that this file does not compile until a new member
// has been added to the key, or knowingly left out.

#include <map>
#include <optional>
#include <ranges>
#include <type_traits>
#include <unordered_map>
#include <utility>
#include <variant>

#include "driver/cache/hasher.h"
#include "driver/cache/key.h"
#include "relay/own_schedule.h"
#include "runtime/file.h"
#include "support/progress.h"
#include "tir/printer.h"
#include "tir/rewrite.h"

namespace heddle::driver {
namespace {

class RequestHasher {
 public:
  explicit RequestHasher(const Target& target) : target_(target) {}

  template <class... Parts>
  void add(const Parts&... parts) {
    (add_one(parts), ...);
  }

  bool has_own_rules() const { return has_own_rules_; }
  std::string digest() const { return hasher_.digest(); }

 private:
  void add_one(const std::string& text) { hasher_.add(text); }

  template <class Number>
    requires std::is_arithmetic_v<Number> || std::is_enum_v<Number>
  void add_one(Number number) {
    hasher_.add({reinterpret_cast<const char*>(&number), sizeof(number)});
  }

  template <std::ranges::sized_range Items>
  void add_one(const Items& items) {
    add(items.size());
    for (const auto& item : items) add(item);
  }

  template <class A, class B>
  void add_one(const std::pair<A, B>& pair) {
    add(pair.first, pair.second);
  }

  template <class T>
  void add_one(const std::optional<T>& optional) {
    add(optional.has_value());
    if (optional) add(*optional);
  }

  template <class... Alternatives>
  void add_one(const std::variant<Alternatives...>& variant) {
    add(variant.index());
    std::visit([&](const auto& value) { add(value); }, variant);
  }

  template <class Tag>
    requires std::is_empty_v<Tag>
  void add_one(const Tag& /*tag*/) {}

  /// Values may share contents, which are then read once.
  void add_one(const Array& array) {
    const auto [entry, is_new] = arrays_.try_emplace({array.data(), array.bytes()}, arrays_.size());
    add(array.dtype(), array.shape(), entry->second);
    if (is_new) hasher_.add(runtime::bytes_of(array));
    check_for_interruption();
  }

  /// Text does not tell two symbols of one name apart, and lacks their typical sizes.
  void add_symbol(const tir::Var& dim) {
    add(symbols_.try_emplace(dim, symbols_.size()).first->second, dim->name, dim->range.min, dim->range.max,
        dim->typical);
  }

  void add_one(const tir::Expr& expr) {
    if (!expr.defined()) return add(std::string());
    add(to_text(expr));
    visit(expr, [&](const tir::Expr& part) {
      if (part->op == tir::Op::variable) add_symbol(part);
    });
  }

  void add_one(const tir::Func& func) {
    add(func.name, to_text(func));
    for (const tir::Var& dim : func.dims) add_symbol(dim);
  }

  void add_one(const relay::Value& value) {
    const auto& [name, dtype, shape, constant, shards] = value;
    add(name, dtype, shape, constant, shards);
  }

  void add_one(const relay::Origin& origin) {
    const auto& [op, name, checks_indices, module] = origin;
    add(op, name, checks_indices, module);
  }

  void add_one(const relay::Loop& loop) {
    const auto& [iteration, trips, is_conditional] = loop;
    add(iteration, trips, is_conditional);
  }

  void add_one(const relay::Measure& measure) {
    const auto& [dim] = measure;
    add(dim);
  }

  void add_one(const relay::Require& require) {
    const auto& [condition, message] = require;
    add(condition, message);
  }

  void add_one(const Collective& collective) {
    const auto& [kind, reduction, groups, cause, assembles_output] = collective;
    add(kind, reduction, groups, cause, assembles_output);
  }

  void add_one(const relay::Node& node) {
    const auto& [op, attributes, inputs, outputs, definition, origins, action, regions, own_schedule] = node;
    add(op, attributes, inputs, outputs, origins, action, regions, definition != nullptr,
        has_own_schedule(node));
    if (definition) add(*definition);
    if (!has_own_schedule(node)) return;
    has_own_rules_ = true;
    add(to_text(own_steps(node, target_)));
  }

  void add_one(const relay::Output& output) {
    const auto& [name, value] = output;
    add(name, value);
  }

  void add_one(const relay::State& state) {
    const auto& [input, output, shape, next_shape, initial] = state;
    add(input, output, shape, next_shape, initial);
  }

  void add_one(const relay::Partition& partition) {
    const auto& [ranks, rank, mesh, shardings] = partition;
    add(ranks, rank, mesh, shardings);
  }

  void add_one(const relay::Graph& graph) {
    const auto& [values, nodes, inputs, outputs, states, partition] = graph;
    add(values, nodes, inputs, outputs, states, partition);
  }

  void add_one(const ShardingOptions& options) {
    const auto& [mesh, shardings, groups] = options;
    add(mesh, shardings, groups);
  }

  /// Targets count once they are resolved, and a tuning database by its records. Shapes, dims and outputs
  /// have had their effect on the graph.
  void add_one(const CompileOptions& options) {
    const auto& [target, shapes, dims, state, outputs, optimize, dump_dir, memory_limit, prefetch, sharding,
                 targets, precision, cache, tuning_db, require_tuned, on_warning, winograd] = options;
    add(state, optimize, memory_limit, prefetch, sharding, precision, tuning_db.empty(), require_tuned,
        winograd);
  }

  void add_one(const Target& target) {
    const auto& [name, triple, cpu, features, vector_bytes, vector_registers, multiply_adds_in_flight,
                 l1_bytes, l2_bytes, backend, warp_size, max_threads, shared_bytes, max_shared_bytes,
                 multiprocessors, matrix_instructions, has_async_copies] = target;
    add(name, triple, cpu, features, vector_bytes, vector_registers, multiply_adds_in_flight, l1_bytes,
        l2_bytes, backend, warp_size, max_threads, shared_bytes, max_shared_bytes, multiprocessors,
        matrix_instructions, has_async_copies);
  }

  const Target& target_;
  Hasher hasher_;
  bool has_own_rules_ = false;
  std::map<std::pair<const void*, size_t>, size_t> arrays_;
  std::unordered_map<tir::Var, size_t> symbols_;
};

}  // namespace

std::optional<std::string> digest_of_request(const relay::Graph& graph, const CompileOptions& options,
                                             const Target& target) {
  RequestHasher hasher(target);
  hasher.add(graph, options, target);
  if (hasher.has_own_rules() && !options.tuning_db.empty()) return std::nullopt;
  return hasher.digest();
}

}  // namespace heddle::driver
