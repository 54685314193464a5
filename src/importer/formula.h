#pragma once

#include <functional>
#include <optional>
#include <string>

#include "tir/expr.h"

namespace heddle::importer {

using ExtentLookup = std::function<std::optional<tir::Expr>(const std::string& name)>;

/// Reads a dimension's name as exporters write arithmetic: "s69 + s70", "2*s3", "((s1 - 1)//2) + 1",
/// "floor(h/2)", "Max(1, n)". Gives nothing for any other text, or if `lookup` does not know a name.
std::optional<tir::Expr> read_formula(const std::string& text, const ExtentLookup& lookup);

}  // namespace heddle::importer
