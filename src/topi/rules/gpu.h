#pragma once

#include "schedule/schedule.h"
#include "support/target.h"
#include "topi/rules/cpu.h"

namespace heddle::topi {

/// An equivalent definition in which a maximum and the sum of exponentials below it take one pass, wherever
/// their rows are too long to stay in registers. This is algebra, so no schedule step could do it.
tir::Func with_online_softmax(const tir::Func& func, const Target& target);

/// The default schedule for a GPU. Takes any function, and leaves its parameters row-major, constants apart.
void schedule_for_gpu(schedule::Schedule& s, const Target& target, const Freedoms& freedoms = {});

}  // namespace heddle::topi
