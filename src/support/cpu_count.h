#pragma once

#include <filesystem>
#include <optional>

namespace heddle {

/// How many threads can run at once: the CPUs in the affinity mask, capped by a container's quota.
int available_cpus();

/// The tightest CPU quota on this process's control groups and their ancestors, in whole CPUs, rounded up.
/// `root` holds "proc" and "sys".
std::optional<int> cgroup_cpu_limit(const std::filesystem::path& root);

}  // namespace heddle
