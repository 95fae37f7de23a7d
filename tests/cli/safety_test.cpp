// No command loses a file or a row, whatever else happens to its files.
#include <gmock/gmock.h>

#include <fstream>

#include "program.h"
#include "system/launch.h"

namespace laplace::test {
namespace {

namespace fs = std::filesystem;

TEST_F(Program, CountsTheRowsOfUpdatesThatRunAtOnce) {
  write("more.safetensors", {{"x", x.repeat({500, 1})}, {"y", labels.repeat(500)}});
  const std::string update =
      LAPLACE_PROGRAM " fit --update classifier.laplace --data more.safetensors -o classifier.laplace";
  EXPECT_EQ(shell(update + " & " + update + " & " + update + "; wait").status, 0);
  EXPECT_EQ(inspect("classifier.laplace")["n_data"], kRows * 1501);
}

TEST_F(Program, WritesTheTargetOfALinkToAFileNotYetMade) {
  fs::create_directory(folder / "far");
  fs::create_symlink("second", folder / "first");
  fs::create_symlink("far/tuned.laplace", folder / "second");
  ok("tune classifier.laplace -o first");
  EXPECT_TRUE(fs::is_symlink(folder / "first") && fs::is_symlink(folder / "second"));
  EXPECT_EQ(inspect("far/tuned.laplace")["n_data"], kRows);
  fs::remove_all(folder / "far");
  fs::remove(folder / "second");
  fs::create_symlink("first", folder / "second");
  EXPECT_THAT(run("tune classifier.laplace -o first").err, testing::HasSubstr("links"));
}

TEST_F(Program, RefusesToWriteOverTheIndicesOfASubnetwork) {
  std::ofstream(folder / "indices") << "1 2 3\n";
  for (const std::string rule : {"indices", "file:indices"}) {
    EXPECT_TRUE(
        refuses("fit --model classifier.laplace --data classes.safetensors --likelihood classification "
                "--subnet " +
                    rule + " -o indices",
                {"indices"}));
  }
}

TEST_F(Program, ALoadedArchiveOutlivesWhatIsCopiedOverIt) {
  const auto posterior = load(folder / "classifier.laplace");
  const auto wanted = posterior.predict(x).variance();
  std::ofstream(folder / "classifier.laplace", std::ios::trunc) << "shorter";
  EXPECT_TRUE(posterior.predict(x).variance().equal(wanted));
}

TEST_F(Program, RefusesAHugeRowOfTheWrongShapeFromItsHeader) {
  const std::string header = "{'descr': '<f4', 'fortran_order': False, 'shape': (1, 805306368), }\n";
  std::ofstream(folder / "huge.npy") << std::string("\x93NUMPY\1\0", 8) << static_cast<char>(header.size()) << '\0'
                                     << header;
  fs::resize_file(folder / "huge.npy", 10 + header.size() + (std::uintmax_t{3} << 30U));
  const auto outcome = run("predict classifier.laplace --data huge.npy --memory 64M -o -");
  EXPECT_EQ(outcome.status, 2);
  EXPECT_THAT(outcome.err, testing::HasSubstr("[805306368]"));
}

TEST_F(Program, OrdersNumberedClassesAlikeInEveryFormat) {
  write("classes.csv", {{"x", x}, {"y", labels}});
  write("reversed.safetensors", {{"x", x}, {"y", 2 - labels}});
  const std::string fit = "fit --model classifier.laplace --likelihood classification --target y --data ";
  ok(fit + "reversed.safetensors -o wanted.laplace");
  for (const std::string file : {"classes.safetensors", "classes.csv"}) {
    ok(fit + file + " --classes 2,1,0 -o found.laplace");
    EXPECT_NEAR(inspect("found.laplace")["log_marginal_likelihood"],
                inspect("wanted.laplace")["log_marginal_likelihood"], 1e-6)
        << file;
  }
  EXPECT_TRUE(refuses(fit + "classes.safetensors --classes 7,1,0 -o found.laplace", {"row", "target 2", "7, 1, 0"}));
}

TEST_F(Program, AdvisesNoTuningThatAnUpdateHasJustDone) {
  ok("tune classifier.laplace --validation classes.safetensors -o tuned.laplace");
  const std::string update = "fit --update tuned.laplace --data classes.safetensors -o updated.laplace";
  EXPECT_THAT(run(update).err, testing::HasSubstr("held-out data again"));
  EXPECT_THAT(run(update + " --validation classes.safetensors").err, testing::Not(testing::HasSubstr("again")));
}

TEST(Launch, GivesEachRankOfANodeItsOwnGpu) {
  for (const auto* variable : {"OMPI_COMM_WORLD_LOCAL_RANK", "MPI_LOCALRANKID", "SLURM_LOCALID"}) {
    ::setenv(variable, "5", 1);
    EXPECT_EQ(cli::with_own_gpu(at::kCUDA, 4), at::Device("cuda:1")) << variable;
    EXPECT_EQ(cli::with_own_gpu(at::Device("cuda:3"), 4), at::Device("cuda:3"));
    EXPECT_EQ(cli::with_own_gpu(at::kCPU, 4), at::Device(at::kCPU));
    ::unsetenv(variable);
  }
}

}  // namespace
}  // namespace laplace::test
