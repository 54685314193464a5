#include "schedule/lowering/passes.h"
#include "tir/analyzer.h"
#include "tir/index_map.h"
#include "tir/rewrite.h"

namespace heddle::schedule {

using namespace tir;

namespace {

void flatten(Buffer& buffer, Body& scope) {
  const Buffer flat(buffer.name(), buffer.dtype(), {simplify(element_count(buffer.shape()))});
  rewrite_accesses(scope, buffer, [&](const Indices& indices) {
    return flat(indices.size() == 1 ? indices[0] : flatten_indices(indices, buffer.shape()));
  });
  buffer = flat;
}

}  // namespace

void flatten_buffers(Func& func) {
  for (Buffer& input : func.inputs) flatten(input, func.body);
  for (Buffer& output : func.outputs) flatten(output, func.body);
  walk(func.body, [](Stmt& stmt) {
    if (auto* allocate = stmt.as<Allocate>()) flatten(allocate->buffer, allocate->body);
  });
}

}  // namespace heddle::schedule
