#pragma once

#include <cstddef>
#include <functional>
#include <string_view>

namespace heddle {

/// Runs `work` for each index below `count` on short-lived threads. Rethrows the exception of the least
/// index. An interruption waits only for the calls that have begun.
void for_each_index_in_parallel(size_t count, const std::function<void(size_t)>& work);
/// The same, with its progress reported as a stage of the current task.
void for_each_index_in_parallel(std::string_view stage, size_t count,
                                const std::function<void(size_t)>& work);

}  // namespace heddle
