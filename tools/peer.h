#pragma once

#include <filesystem>

#include "heddle/runtime.h"

namespace heddle::tools {

/// Those of the named values that ONNX Runtime can give. It runs in the Python that HEDDLE_PYTHON names, or
/// `python3`.
Arrays run_in_onnxruntime(const std::filesystem::path& model, const Arrays& inputs,
                          const std::vector<std::string>& values);

}  // namespace heddle::tools
