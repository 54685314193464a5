#pragma once

#include "heddle/heddle.h"
#include "tune/session.h"

namespace heddle::driver {

/// What a session needs to tune for that target. The budget starts now. With a `Task` of one's own,
/// `tuning::tune_kernel` then tunes a single function.
tuning::Settings tuning_settings(const CompileOptions& options, const TuneOptions& tune_options);

}  // namespace heddle::driver
