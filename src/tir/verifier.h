#pragma once

#include <functional>

#include "tir/stmt.h"

namespace heddle::tir {

/// Throws unless every variable and buffer is in scope where it is used, and every statement is well typed.
/// `locate` says where a statement was written, given its number in the order of `walk`.
void verify(const Func& func, const std::function<std::string(size_t)>& locate = nullptr);

}  // namespace heddle::tir
