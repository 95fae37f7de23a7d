#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>

namespace laplace::cli {

/// Sets up the process-wide state that the library leaves alone: malloc's thresholds and the signal handlers. main
/// calls it first.
void prepare_process();

/// The thread count when there is no --threads: OMP_NUM_THREADS if it is set, and otherwise the CPUs that the affinity
/// mask and the cgroup quota allow, divided among the `processes` that share them.
int default_threads(int processes);
/// The lowest CPU number in this process's affinity mask. MPI ranks compare it to tell whether they share CPUs.
int first_cpu();

/// The tightest CPU quota of a process's cgroups and their ancestors, rounded up to whole CPUs; nothing if none has
/// one. `membership` is a file like /proc/self/cgroup, and `mount` a folder like /sys/fs/cgroup.
std::optional<int> cgroup_cpus(const std::filesystem::path& membership, const std::filesystem::path& mount);

}  // namespace laplace::cli
