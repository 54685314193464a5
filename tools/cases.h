#pragma once

#include <string>
#include <vector>

namespace heddle::tools {

struct Case {
  std::string name;     ///< The operator, and then what sets the case apart: "Softmax/f16/33".
  std::string formula;  ///< For `build_case_model`.
  std::string torch;    ///< The same work in PyTorch, over the formula's random tensors `x`. May be empty.
};

/// The cases whose name, or whose operator alone, matches the shell pattern. Those named "timed" are left
/// out, unless they are for a card or the pattern has that word.
std::vector<Case> select_cases(const std::string& pattern, bool is_for_a_card);

}  // namespace heddle::tools
