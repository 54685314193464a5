#pragma once

#include "topi/tensor.h"

namespace heddle::topi {

/// Decodes a vector of bytes in one of GGUF's block formats, such as "gguf:q4_0", to f32. The formats that
/// need a large codebook are refused.
Tensor decode_blocks(const Tensor& bytes, std::string_view format, const Shape& shape);

}  // namespace heddle::topi
