#pragma once

#include <functional>
#include <optional>
#include <string_view>

#include "heddle/progress.h"

/// The tasks' side of heddle/progress.h. On a thread with no watcher, none of this has any effect.
namespace heddle {

/// Runs `work` under a name such as "compiling". Only the outermost task is shown, so one inside another is a
/// way to keep its reports quiet.
void run_task(std::string_view name, const std::function<void()>& work);

/// Throws `Interrupted` if the task is to stop.
void check_for_interruption();
/// The same, and says what the task is doing and what share of that is done.
void report_progress(std::string_view stage, std::optional<double> fraction = std::nullopt);
/// Where progress is wanted but no bar can be drawn, as in a log, writes this as a line of its own.
void report_milestone(std::string_view text);
/// Takes the bar off the terminal, to make way for other text. The next report draws it again.
void erase_progress();

}  // namespace heddle
