#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>

namespace laplace::cli {

/// Sets up what a program may and a library may not: the allocator and the signal handlers.
void prepare_process();

/// OMP_NUM_THREADS if it is set, and otherwise the CPUs that the affinity and the cgroup quota allow, shared out
/// among that many processes.
int default_threads(int processes);
/// The lowest number of a CPU that the affinity allows.
int first_cpu();

/// The tightest CPU quota, rounded up, of the cgroups that `membership` lists and of their parents under `mount`.
std::optional<int> cgroup_cpus(const std::filesystem::path& membership, const std::filesystem::path& mount);

}  // namespace laplace::cli
