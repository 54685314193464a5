#pragma once

#include "support/names.h"

namespace heddle::codegen {

/// Hands out identifiers that mean nothing else in a CUDA kernel.
class Identifiers {
 public:
  Identifiers();

  std::string fresh(const std::string& hint);

 private:
  NameSupply names_;
};

}  // namespace heddle::codegen
