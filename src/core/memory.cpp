#include "core/memory.h"

#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <fstream>

#include "cgroups.h"

namespace laplace::detail {

std::int64_t cgroup_memory_limit(const std::filesystem::path& membership, const std::filesystem::path& mount) {
  std::int64_t least = INT64_MAX;
  for (const auto& group : cgroup_folders("memory", membership, mount)) {
    for (const auto* file : {"memory.max", "memory.limit_in_bytes"}) {  // of versions 2 and 1
      if (std::int64_t limit = 0; std::ifstream(group / file) >> limit) {
        least = std::min(least, limit);
      }
    }
  }
  return least;
}

std::int64_t host_memory_limit() {
  static const auto limit = [] {
    auto least = std::min<std::int64_t>(::sysconf(_SC_PHYS_PAGES) * ::sysconf(_SC_PAGESIZE),
                                        cgroup_memory_limit("/proc/self/cgroup", "/sys/fs/cgroup"));
    for (const auto resource : {RLIMIT_DATA, RLIMIT_AS}) {
      if (rlimit own{}; ::getrlimit(resource, &own) == 0 && own.rlim_cur != RLIM_INFINITY) {
        least = std::min(least, static_cast<std::int64_t>(own.rlim_cur));
      }
    }
    return least;
  }();
  return limit;
}

}  // namespace laplace::detail
