#include "codegen/device_code.h"

#include <algorithm>

#include "support/error.h"
#include "tir/extents.h"
#include "tir/rewrite.h"

namespace heddle::codegen {

using namespace tir;

Analyzer launch_ranges(const DeviceKernel& kernel) {
  Analyzer known;
  known.bind(kernel.func.dims.at(0), kernel.blocks);
  known.assume(kernel.func.dims.at(0) < most_blocks(kernel));
  known.bind(kernel.func.dims.at(1), kernel.threads);
  return known;
}

std::optional<AsyncCopy> as_async_copy(const Store& store) {
  if (!store.is_async) return std::nullopt;
  const auto& [target, value] = store.assignments[0];
  const bool is_guarded = value->op == Op::if_then_else;
  const Expr& source = is_guarded ? value->operands[1] : value;
  if (source->op != Op::load) return std::nullopt;
  return AsyncCopy{target, source, is_guarded ? value->operands[0] : boolean(true),
                   static_cast<int>(size_of(target->dtype)) * target->lanes};
}

int64_t most_blocks(const DeviceKernel& kernel) {
  return std::clamp<int64_t>(upper_bound(kernel.blocks), 1, INT32_MAX);
}

int64_t dynamic_shared_bytes(const DeviceKernel& kernel, const Target& target) {
  return kernel.shared_bytes > target.shared_bytes ? kernel.shared_bytes : 0;
}

std::span<const Var> symbolic_extents(const Func& kernel) { return std::span(kernel.dims).subspan(2); }

bool is_power_of_two(const tir::Expr& expr) {
  return expr->op == tir::Op::pow && expr->operands[0] == tir::float_constant(DType::f32, 2);
}

bool fits_32_bits(const Expr& expr, const Analyzer& known) {
  if (!is_index(expr)) return false;
  const Interval range = known.bounds(expr);
  return range.min > INT32_MIN && range.max < INT32_MAX;
}

bool threads_communicate(const Func& func) {
  bool found = false;
  walk(func.body, [&](const Stmt& stmt) {
    const auto* atomic = stmt.as<Atomic>();
    found |= stmt.as<Barrier>() != nullptr || (atomic != nullptr && atomic->order != MemoryOrder::relaxed);
  });
  return found;
}

int64_t private_elements(const Buffer& buffer, const Analyzer& known) {
  constexpr int64_t max_bytes = 128 << 10;  // The least that any supported GPU gives a thread.
  const int64_t elements = known.bounds(buffer.shape()[0]).max;
  if (elements > max_bytes / static_cast<int64_t>(size_of(buffer.dtype())))
    fail("temporary {} is too large for one GPU thread, which has at most {} bytes", buffer.name(),
         max_bytes);
  return std::max<int64_t>(elements, 1);
}

}  // namespace heddle::codegen
