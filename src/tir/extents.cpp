#include "tir/extents.h"

#include <algorithm>

#include "support/error.h"
#include "tir/analyzer.h"
#include "tir/printer.h"
#include "tir/rewrite.h"

namespace heddle::tir {
namespace {

/// Leaves room to add up the sizes of many tensors.
constexpr int64_t most_addressable_bytes = int64_t{1} << 48;

}  // namespace

int64_t upper_bound(const Expr& extent) {
  if (const auto size = extent.as_int()) return *size;
  return Analyzer().bounds(extent).max;
}

int64_t typical_value(const Expr& extent) {
  const Expr value = rewrite(extent, [](const Expr& part) {
    if (part->op != Op::variable || part->range == Interval{}) return part;
    return Expr(part->typical != 0 ? part->typical : part->range.max);
  });
  return upper_bound(value);
}

int64_t most_bytes(DType dtype, const Shape& shape) {
  if (std::ranges::any_of(shape, [](const Expr& extent) { return upper_bound(extent) <= 0; })) return 0;
  auto bytes = static_cast<int64_t>(size_of(dtype));
  for (const Expr& extent : shape) {
    if (__builtin_mul_overflow(bytes, upper_bound(extent), &bytes) || bytes > most_addressable_bytes)
      fail("a tensor of {} is too large: the limit is 2^48 bytes", type_text(dtype, shape));
  }
  return bytes;
}

}  // namespace heddle::tir
