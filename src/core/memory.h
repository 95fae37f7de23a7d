#pragma once

#include <cstdint>
#include <filesystem>

namespace laplace::detail {

/// The bytes of host memory that this process may use: the least of the machine's, its cgroups' and its own limits.
std::int64_t host_memory_limit();

/// The least limit of the cgroups that `membership` lists and of their parents under `mount`; INT64_MAX if none has
/// one.
std::int64_t cgroup_memory_limit(const std::filesystem::path& membership, const std::filesystem::path& mount);

}  // namespace laplace::detail
