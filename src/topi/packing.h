#pragma once

#include "topi/emitter.h"

/// Small unsigned codes, stored densely along an axis. A group of codes is the digits of one number, and the
/// numbers' bits follow each other in words. Both go from least to most significant.
namespace heddle::topi {

struct Packing {
  int64_t radix = 2;
  int64_t group_size = 1;
};

/// From u8 codes to u8 or u32 words.
Tensor pack(const Tensor& codes, int64_t axis, const Packing& packing, DType word);
/// The first `count` codes.
Tensor unpack(Emitter& graph, const Tensor& words, int64_t axis, const Packing& packing, const Expr& count);

}  // namespace heddle::topi
