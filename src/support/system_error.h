#pragma once

#include <cerrno>
#include <string>
#include <system_error>

namespace heddle {

/// Why this thread's last system call failed.
inline std::string last_system_error() { return std::generic_category().message(errno); }

}  // namespace heddle
