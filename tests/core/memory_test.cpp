#include "core/memory.h"

#include <gtest/gtest.h>

#include "support/scratch.h"

namespace laplace::test {
namespace {

TEST(CgroupMemory, IsTheLeastLimitOfAGroupAndItsParents) {
  const Scratch mount;
  const auto limit_for = [&](std::string_view membership) {
    return detail::cgroup_memory_limit(mount.write("membership", membership), mount.folder());
  };
  for (const auto* group : {"job/step", "pod.slice:containerd:1", "memory/old"}) {
    std::filesystem::create_directories(mount / group);
  }
  mount.write("job/memory.max", "3000\n");
  mount.write("job/step/memory.max", "max\n");
  mount.write("pod.slice:containerd:1/memory.max", "2000\n");
  mount.write("memory/old/memory.limit_in_bytes", "1000\n");

  EXPECT_EQ(limit_for("0::/\n"), INT64_MAX);
  EXPECT_EQ(limit_for("0::/job/step\n"), 3000);
  EXPECT_EQ(limit_for("0::/pod.slice:containerd:1\n"), 2000);
  EXPECT_EQ(limit_for("5:cpu,cpuacct:/job\n4:memory:/old\n"), 1000);
}

}  // namespace

}  // namespace laplace::test
