#pragma once

#include <vector>

#include "relay/precision/dataflow.h"

namespace heddle::relay::precision {

/// What the constants and formulas behind a float32 tensor tell about its elements. Data is taken to be of a
/// size that any float type holds.
struct Contents {
  enum class Kind : uint8_t {
    constant,
    counts,  ///< Whole numbers such as positions, and what is made of them and constants alone.
    data,
  };
  Kind kind = Kind::data;
  /// The factor that constants outside the narrow type's range have contributed. 0 stands for exactly zero.
  double scale = 1;
  bool grows = false;  ///< It holds an exponential that nothing has normalised.
};

/// By tensor. `dtype` is f16 or bf16.
std::vector<Contents> infer_contents(const Dataflow& flow, DType dtype);

/// Whether rounding such elements to `dtype` loses only their last digits.
bool survives_rounding(const Contents& contents, DType dtype);

}  // namespace heddle::relay::precision
