#pragma once

#include "tir/stmt.h"

namespace heddle::tir {

/// Makes an unscheduled compute definition safe to run, whoever wrote it. An index that is not provably in
/// range, given the `if_then_else` conditions around it, is checked when it runs, and one that certainly
/// leaves its range throws now. An `if_then_else` that guards nothing becomes a `select`.
Func with_checked_loads(Func func);

}  // namespace heddle::tir
