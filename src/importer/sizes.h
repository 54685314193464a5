#pragma once

#include <string>

#include "tir/expr.h"

namespace heddle::importer {

/// "n must equal m + 1": a condition on extents, for the error of a run in which it fails.
std::string describe_need(const tir::Expr& condition);

/// Whether it is integer arithmetic on extents, or a condition on that, which a module works out as it runs.
bool is_size_formula(const tir::Expr& expr);

}  // namespace heddle::importer
