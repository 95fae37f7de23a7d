#pragma once

#include <filesystem>
#include <fstream>
#include <string>
#include <vector>

namespace laplace::detail {

/// The folders that may hold a process's limits for `controller`, such as "memory": its cgroups of either version, and
/// their ancestors. `membership` is a file like /proc/self/cgroup, and `mount` a folder like /sys/fs/cgroup.
///
/// libuv reads only the process's own group, but Slurm sets its limits on the job above it.
inline std::vector<std::filesystem::path> cgroup_folders(const std::string& controller,
                                                         const std::filesystem::path& membership,
                                                         const std::filesystem::path& mount) {
  std::vector<std::filesystem::path> folders;
  std::ifstream lines(membership);
  for (std::string id, controllers, group;
       std::getline(lines, id, ':') && std::getline(lines, controllers, ':') && std::getline(lines, group);) {
    const bool is_version_2 = controllers.empty();
    if (is_version_2 || ("," + controllers + ",").find("," + controller + ",") != std::string::npos) {
      auto folder = is_version_2 ? mount : mount / controller;
      for (const auto& part : std::filesystem::path(group)) {
        folders.push_back(folder /= part.relative_path());
      }
    }
  }
  return folders;
}

}  // namespace laplace::detail
