#pragma once

#include <string>
#include <vector>

#include "heddle/runtime.h"

namespace heddle::tools {

struct CaseModel {
  std::string onnx;  ///< Serialized.
  Arrays inputs;
  std::vector<std::string> operands;  ///< The types of the random tensors, in order: "f32[4,16]".
};

/// Builds the model that a formula describes, with the same random data on every machine. A formula is:
///
///     Op<axis=-1, pads=[1,1]>(a, b)   a node; `#2` after it gives it two outputs, and stands for the first
///     f32[3,37]                       an input between -2 and 2, or `f32[3,37]{0.5,4}` between those
///     const f32[3,37]                 a weight
///     f16(1.5), f32([1,2]), [1,2]     constants; the last is i64
///     x=formula, x                    a name for a value, and a later use of it
///     body=(a, b){formula, formula}   a subgraph as an attribute, with its inputs and its outputs
///     _                               an optional input that is left out
///
/// An input's dimension written `31^4096` is 31, or 4096 at full size. Its array has 31 either way.
CaseModel build_case_model(const std::string& formula, bool is_full_size = false);

}  // namespace heddle::tools
