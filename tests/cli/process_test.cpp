#include "system/process.h"

#include <fcntl.h>
#include <gmock/gmock.h>
#include <unistd.h>

#include <csignal>

#include "program.h"

namespace laplace::test {
namespace {

using testing::HasSubstr;

/// A pseudo-terminal for a child's stderr.
class Terminal {
 public:
  Terminal() : ours_(::posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC)) {
    ::grantpt(ours_);
    ::unlockpt(ours_);
    theirs_ = ::open(::ptsname(ours_), O_WRONLY | O_NOCTTY | O_CLOEXEC);
  }
  Terminal(const Terminal&) = delete;
  Terminal& operator=(const Terminal&) = delete;
  ~Terminal() { ::close(ours_); }

  [[nodiscard]] int for_child() const { return theirs_; }

  /// All that was shown until `words` appeared or the child ended.
  std::string read_until(const std::string& words) {
    ::close(std::exchange(theirs_, -1));
    std::string shown;
    std::array<char, 256> part{};
    for (ssize_t count = 0; shown.find(words) == shown.npos && (count = ::read(ours_, part.data(), part.size())) > 0;) {
      shown.append(part.data(), count);
    }
    return shown;
  }

 private:
  int ours_;
  int theirs_;
};

using Process = Program;

TEST_F(Process, DrawsABarOnATerminalAndNoneInALog) {
  const std::string command = "predict regressor.laplace --data values.npz --batch-size 4 -o out.csv";
  Terminal terminal;
  const auto child = start("exec \"$LAPLACE\" " + command, terminal.for_child());
  const auto shown = terminal.read_until("never");
  EXPECT_EQ(finish(child).status, 0);
  EXPECT_THAT(shown, testing::ContainsRegex("#\\] 100% 40/40 rows, [0-9.]+ rows/s, 0:00 left"));
  EXPECT_THAT(shown, testing::EndsWith("\r\033[Kwrote out.csv: 40 rows\r\n"));
  EXPECT_THAT(run(command).err, testing::AllOf(HasSubstr("wrote"), testing::Not(HasSubstr("\r"))));
}

TEST_F(Process, LeavesTheOldOutputWhenItIsStopped) {
  write("many.npz", {{"x", x.repeat({10000, 1}).to(at::kHalf)}, {"y", values.repeat(10000).to(at::kHalf)}});
  folder.write("out.csv", "old");
  folder.write("out.laplace", "old");
  const auto before = files();
  const std::string predict = "predict regressor.laplace -o out.csv";
  const std::string fit = "fit --model regressor.laplace --likelihood regression -o out.laplace";
  for (const auto& [command, number] :
       {std::pair(predict, SIGINT), std::pair(predict, SIGTERM), std::pair(predict, SIGKILL), std::pair(fit, SIGINT)}) {
    Terminal terminal;
    const auto child = start("exec \"$LAPLACE\" " + command + " --data many.npz --batch-size 1", terminal.for_child());
    EXPECT_THAT(terminal.read_until("left"), HasSubstr("/400000 rows"));
    ::kill(child, number);
    EXPECT_EQ(terminal.read_until("never").find("error: interrupted") == std::string::npos, number == SIGKILL);
    EXPECT_EQ(finish(child).status, number == SIGKILL ? 128 + SIGKILL : 1);
    EXPECT_TRUE(files() == before);
  }
}

TEST(Cgroups, GiveTheTightestQuotaOnTheWayUp) {
  const Scratch root;
  std::filesystem::create_directories(root / "job/step");
  std::filesystem::create_directories(root / "cpu/job");
  const auto cpus = [&](const std::string& membership) {
    return cli::cgroup_cpus(root.write("membership", membership), root.folder());
  };
  root.write("job/step/cpu.max", "max 100000\n");
  EXPECT_EQ(cpus("0::/job/step\n"), std::nullopt);
  root.write("job/cpu.max", "250000 100000\n");
  root.write("cpu.max", "800000 100000\n");
  EXPECT_EQ(cpus("0::/job/step\n"), 3);
  EXPECT_EQ(cpus("0::/\n"), 8);

  root.write("cpu/cpu.cfs_quota_us", "-1\n");
  root.write("cpu/cpu.cfs_period_us", "100000\n");
  root.write("cpu/job/cpu.cfs_quota_us", "50000\n");
  root.write("cpu/job/cpu.cfs_period_us", "100000\n");
  EXPECT_EQ(cpus("5:cpuset:/\n4:cpu,cpuacct:/job\n"), 1);
  EXPECT_EQ(cpus("5:cpuset:/job\n4:cpu,cpuacct:/\n"), std::nullopt);
}

}  // namespace
}  // namespace laplace::test
