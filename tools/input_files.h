#pragma once

#include <string>
#include <vector>

#include "heddle/runtime.h"

namespace heddle::tools {

/// Each argument is NAME=FILE for a .npy, .npz or ONNX .pb file, or just a file that holds its own names.
Arrays load_inputs(const std::vector<std::string>& arguments);

}  // namespace heddle::tools
