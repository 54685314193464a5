#pragma once

#include "topi/emitter.h"

/// Running totals along an axis. A long axis is cut into blocks, each block is scanned alone, and so are the
/// blocks' totals. So the work is linear, and every step is index math.
namespace heddle::topi {

struct Scan {
  bool exclusive = false;  ///< Leaves each element out of its own result.
  bool reverse = false;
};

/// Last element first, which is how a scan runs backwards.
Tensor reversed(const Tensor& x, int axis);

Tensor cumulative_sum(Emitter& graph, const Tensor& x, int64_t axis, Scan scan = {});
Tensor cumulative_product(Emitter& graph, const Tensor& x, int64_t axis, Scan scan = {});
Tensor cumulative_log_sum_exp(Emitter& graph, const Tensor& x, int64_t axis);

}  // namespace heddle::topi
