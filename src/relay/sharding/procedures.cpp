#include "relay/sharding/procedures.h"

#include <utility>

#include "support/containers.h"
#include "tir/rewrite.h"

namespace heddle::relay::sharding {

using namespace tir;

namespace {

std::vector<Buffer> buffers_of(const Func& func) {
  return concatenate(func.inputs, func.outputs, func.temporaries);
}

/// Null unless the nest starts with that many loops and one more, with nothing between them.
template <class Nest>
auto* loop_at(Nest& nest, size_t depth) {
  auto* loop = nest.template as<For>();
  for (; loop != nullptr && depth > 0; --depth)
    loop = loop->body.size() == 1 ? loop->body[0].template as<For>() : nullptr;
  return loop;
}

/// Whether the loop's variable is the index on that axis in every access to the buffers, and nothing else.
bool only_picks_rows(For loop, size_t axis, const std::vector<Buffer>& buffers) {
  bool stays_in_row = true;
  for (const Buffer& buffer : buffers) {
    rewrite_accesses(loop.body, buffer, [&](Indices indices) {
      stays_in_row &= indices[axis] == loop.var;
      indices[axis] = 0;
      return buffer(indices);
    });
  }
  for_each_expr(loop.body, [&](const Expr& expr) { stays_in_row &= !uses(expr, loop.var); });
  return stays_in_row;
}

bool is_row_axis(const Func& func, size_t axis) {
  const std::vector<Buffer> buffers = buffers_of(func);
  return !func.body.empty() && std::ranges::all_of(func.body, [&](const Stmt& nest) {
    const For* loop = loop_at(nest, axis);
    const auto has_axis = [&](const Buffer& buffer) {
      return axis < buffer.shape().size() && buffer.shape()[axis] == loop->extent;
    };
    return loop != nullptr && std::ranges::all_of(buffers, has_axis) && only_picks_rows(*loop, axis, buffers);
  });
}

std::vector<Axes> with_rank(std::vector<Axes> rows, size_t rank) {
  rows.resize(rank);
  return rows;
}

Func for_one_device(Func func, const std::vector<Axes>& rows) {
  BufferMap shards;
  for (std::vector<Buffer>* buffers : {&func.inputs, &func.outputs, &func.temporaries}) {
    for (Buffer& buffer : *buffers) {
      const Buffer shard(buffer.name(), buffer.dtype(),
                         shard_shape(buffer.shape(), with_rank(rows, buffer.rank())));
      shards[std::exchange(buffer, shard)] = shard;
    }
  }
  map_exprs(func.body, [&](const Expr& expr) { return replace_buffers(expr, shards); });
  for (Stmt& nest : func.body) {
    for (size_t axis = 0; axis < rows.size(); ++axis)
      loop_at(nest, axis)->extent = func.outputs[0].shape()[axis];
  }
  return func;
}

}  // namespace

size_t count_row_axes(const Func& procedure) {
  size_t count = 0;
  while (is_row_axis(procedure, count)) ++count;
  return count;
}

void partition_rows(Graph& graph, const Node& node, size_t row_axes, Holdings& holdings) {
  const Func& func = *node.definition;
  // Only even cuts, since a procedure could fail on what a shard's padding holds.
  std::vector<Axes> rows = with_rank(holdings.home_of(node.outputs[0]).dims, row_axes);
  for (size_t axis = 0; axis < row_axes; ++axis)
    rows[axis] = split_at_divisor(rows[axis], func.outputs[0].shape()[axis].as_int().value_or(1)).first;

  Node local = node;
  local.definition = std::make_shared<const Func>(for_one_device(func, rows));
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    const Shape& shape = func.inputs[i].shape();
    local.inputs[i] = holdings.fetch(node.inputs[i], shard_pieces(shape, with_rank(rows, shape.size())), {},
                                     purpose_of(node));
  }
  const std::vector<ValueId> results = add_node(graph, std::move(local));
  for (size_t i = 0; i < results.size(); ++i) {
    const Shape& shape = func.outputs[i].shape();
    graph.values[results[i]].name = graph.values[node.outputs[i]].name;
    holdings.add(node.outputs[i], shape, {with_rank(rows, shape.size())}, results[i]);
    holdings.settle(node.outputs[i], node);
  }
}

}  // namespace heddle::relay::sharding
