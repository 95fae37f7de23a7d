#pragma once

#include <cstdint>
#include <filesystem>

namespace laplace::detail {

/// The bytes of host memory that this process may use: the least of the physical memory, its cgroups' limits and its
/// resource limits. It is read once. The default memory budget on the CPU follows from it.
std::int64_t host_memory_limit();

/// The tightest memory limit, in bytes, of a process's cgroups and their ancestors; INT64_MAX if none has one.
/// `membership` is a file like /proc/self/cgroup, and `mount` a folder like /sys/fs/cgroup.
std::int64_t cgroup_memory_limit(const std::filesystem::path& membership, const std::filesystem::path& mount);

}  // namespace laplace::detail
