#include "core/memory.h"

#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <string>

namespace laplace::detail {
namespace {

// A limit on any ancestor binds too, and Slurm sets it on the job, not on the step.
std::int64_t least_limit_above(const std::filesystem::path& root, std::filesystem::path group, const char* file) {
  std::int64_t least = INT64_MAX;
  for (;; group = group.parent_path()) {
    if (std::int64_t limit = 0; std::ifstream(root / group / file) >> limit) {
      least = std::min(least, limit);
    }
    if (group.empty()) {
      return least;
    }
  }
}

}  // namespace

std::int64_t cgroup_memory_limit(const std::filesystem::path& membership, const std::filesystem::path& mount) {
  std::int64_t least = INT64_MAX;
  std::ifstream lines(membership);
  for (std::string id, controllers, path;
       std::getline(lines, id, ':') && std::getline(lines, controllers, ':') && std::getline(lines, path);) {
    const auto group = std::filesystem::path(path).relative_path();
    if (controllers.empty()) {
      least = std::min(least, least_limit_above(mount, group, "memory.max"));
    } else if (controllers == "memory") {
      least = std::min(least, least_limit_above(mount / "memory", group, "memory.limit_in_bytes"));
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
