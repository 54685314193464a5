#pragma once

#include <span>
#include <string>
#include <vector>

#include "heddle/runtime.h"
#include "runtime/bindings.h"
#include "support/error.h"

/// Checks what a caller passes against what a module declares.
namespace heddle::runtime {

std::vector<ValueInfo> describe_ports(std::span<const Port> ports, std::span<const Dimension> dims);

/// `"a", "b"`, or `none`.
template <class Range>
std::string quoted_names(const Range& values) {
  if (values.empty()) return "none";
  return join(values, [](const auto& value) { return '"' + value.name + '"'; });
}

/// Throws one error that lists every missing, unknown or ill-fitting input. Those in `state` may be left out.
void check_inputs(std::span<const ValueInfo> declared, std::span<const ValueInfo> state,
                  const Arrays& inputs);

/// Checks the outputs that the caller gave, and allocates the others, unless their size depends on data.
void complete_outputs(std::span<const Port> ports, const Bindings& bindings, const Arrays& inputs,
                      Arrays& outputs);

}  // namespace heddle::runtime
