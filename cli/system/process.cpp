#include "system/process.h"

#include <malloc.h>
#include <sched.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <fstream>
#include <thread>

#include "cgroups.h"
#include "system/signals.h"

namespace laplace::cli {
namespace {

/// Version 2 keeps "QUOTA PERIOD" in one file, and version 1 in two. No limit is "max" or -1.
std::optional<int> quota_in(const std::filesystem::path& group) {
  double quota = 0;
  double period = 0;
  if (!(std::ifstream(group / "cpu.max") >> quota >> period)) {
    std::ifstream(group / "cpu.cfs_quota_us") >> quota;
    std::ifstream(group / "cpu.cfs_period_us") >> period;
  }
  return quota > 0 && period > 0 ? std::optional(static_cast<int>(std::min(std::ceil(quota / period), 1e6)))
                                 : std::nullopt;
}

}  // namespace

void prepare_process() {
#ifdef __GLIBC__
  // Each batch frees and allocates the same large tensors. By default glibc hands them back to the kernel, and every
  // page faults again.
  ::mallopt(M_MMAP_THRESHOLD, 32 << 20);
  ::mallopt(M_TRIM_THRESHOLD, 512 << 20);
  ::mallopt(M_TOP_PAD, 16 << 20);
#endif
  catch_signals();
}

std::optional<int> cgroup_cpus(const std::filesystem::path& membership, const std::filesystem::path& mount) {
  std::optional<int> least;
  for (const auto& group : detail::cgroup_folders("cpu", membership, mount)) {
    if (const auto cpus = quota_in(group)) {
      least = std::min(*cpus, least.value_or(*cpus));
    }
  }
  return least;
}

int default_threads(int processes) {
  if (const char* chosen = std::getenv("OMP_NUM_THREADS"); chosen != nullptr) {
    if (const auto count = std::strtol(chosen, nullptr, 10); count > 0 && count <= CPU_SETSIZE) {
      return static_cast<int>(count);
    }
  }
  cpu_set_t allowed;
  const int cpus = ::sched_getaffinity(0, sizeof allowed, &allowed) == 0
                       ? CPU_COUNT(&allowed)
                       : static_cast<int>(std::max(std::thread::hardware_concurrency(), 1U));
  return std::max(std::min(cpus, cgroup_cpus("/proc/self/cgroup", "/sys/fs/cgroup").value_or(cpus)) / processes, 1);
}

int first_cpu() {
  cpu_set_t allowed;
  if (::sched_getaffinity(0, sizeof allowed, &allowed) == 0) {
    for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
      if (CPU_ISSET(cpu, &allowed)) {
        return cpu;
      }
    }
  }
  return 0;
}

}  // namespace laplace::cli
