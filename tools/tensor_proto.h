#pragma once

#include <string>
#include <string_view>
#include <utility>

#include "heddle/array.h"

namespace heddle::tools {

/// The name and contents of a serialized ONNX TensorProto. It is read without protobuf, which `heddle-run`
/// lacks.
std::pair<std::string, Array> parse_tensor_proto(std::string_view bytes);

}  // namespace heddle::tools
