#pragma once

#include <cstdint>
#include <string_view>

#include "heddle/error.h"

namespace heddle {

/// Gives a reader one input. It may refuse it with an Error; any other exception is a finding.
void fuzz(std::string_view input);

}  // namespace heddle

// NOLINTNEXTLINE(readability-identifier-naming, misc-definitions-in-headers): libFuzzer's one entry point.
extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  try {
    heddle::fuzz({data, size});
  } catch (const heddle::Error&) {
    return 0;
  }
  return 0;
}
