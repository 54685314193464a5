#include "codegen/resources.h"

#include <algorithm>
#include <cstdlib>
#include <string_view>

#include "codegen/cuda/compilers.h"

namespace heddle::codegen {
namespace {

/// The greatest number that stands right after the words, or right before them if they start with a space.
int64_t greatest_beside(const std::string& text, std::string_view words) {
  int64_t greatest = 0;
  for (size_t at = text.find(words); at != std::string::npos; at = text.find(words, at + 1)) {
    const size_t start =
        words.starts_with(' ') ? text.find_last_not_of("0123456789", at - 1) + 1 : at + words.size();
    greatest = std::max<int64_t>(greatest, std::strtoll(text.c_str() + start, nullptr, 10));
  }
  return greatest;
}

}  // namespace

Resources resources_of(const std::string& assembly, const Target& target) {
  if (target.backend == Backend::rocm) {
    return {greatest_beside(assembly, ".vgpr_count:"),
            greatest_beside(assembly, ".private_segment_fixed_size:"),
            greatest_beside(assembly, ".group_segment_fixed_size:")};
  }
  const std::string report = report_of_ptxas(assembly, target.cpu);
  return {greatest_beside(report, " registers"), greatest_beside(report, " bytes stack frame"),
          greatest_beside(report, " bytes smem")};
}

}  // namespace heddle::codegen
