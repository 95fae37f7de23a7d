#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <sstream>

#include "core/atomic_file.h"
#include "files.h"

namespace laplace::test {
namespace {

TEST(Writer, WritesTensorsInPartsThatReadBackWhole) {
  const auto mean = at::arange(15, at::kFloat).div(7).reshape({3, 5}).t();
  const auto label = at::arange(5);
  const auto covariance = at::arange(20, at::kDouble).sqrt().reshape({5, 2, 2});
  const Scratch scratch;
  for (const auto* name : {"out.safetensors", "out.NPZ"}) {
    Writer writer(scratch / name, 5);
    for (const auto& [first, last] : {std::pair(0, 2), std::pair(2, 2), std::pair(2, 5)}) {
      writer.write({{"mean", mean.slice(0, first, last)},
                    {"a \"label\"", label.slice(0, first, last)},
                    {"covariance", covariance.slice(0, first, last)}});
    }
    EXPECT_FALSE(exists(scratch / name));
    writer.commit();
    const auto all =
        gather(read_data(scratch / name, {.targets = {"a \"label\""}, .features = {"mean", "covariance"}}));
    EXPECT_TRUE(is_same(all.inputs.tensors.at(0), mean));
    EXPECT_TRUE(is_same(all.inputs.tensors.at(1), covariance));
    EXPECT_TRUE(is_same(all.targets, label));
  }
}

TEST(Writer, NamesATablesColumnsAndKeepsEveryDigit) {
  std::ostringstream table;
  Writer writer(table, 1);
  writer.write({{"mean", at::tensor({0.1F}).reshape({1, 1})},
                {"probs", at::tensor({1.0 / 3, 1e-300}, at::kDouble).reshape({1, 2}), {"cat", "a,\"b\""}},
                {"cov", at::arange(4).reshape({1, 2, 2})}});
  writer.commit();
  EXPECT_EQ(table.str(),
            "mean,probs_cat,\"probs_a,\"\"b\"\"\",cov_0_0,cov_0_1,cov_1_0,cov_1_1\n"
            "0.1,0.3333333333333333,1e-300,0,1,2,3\n");
}

TEST(Writer, KeepsASpreadsheetFromRunningText) {
  const Scratch scratch;
  Writer writer(scratch / "out.tsv", 7);
  writer.write({{.name = "=id", .text = {"=1+1", "@SUM(A1)", "\t+cmd", "-2+3", "-5", "007", "a\"\nb"}}});
  writer.commit();
  EXPECT_EQ(read_file(scratch / "out.tsv"),
            "\"'=id\"\n\"'=1+1\"\n\"'@SUM(A1)\"\n\"'\t+cmd\"\n\"'-2+3\"\n\"-5\"\n\"007\"\n\"a\"\"\nb\"\n");
}

TEST(Writer, LeavesAnOldFileAloneUnlessAllRowsAreCommitted) {
  const Scratch scratch;
  for (const auto* name : {"out.safetensors", "out.npz", "out.csv"}) {
    const auto path = scratch.write(name, "old");
    {
      Writer writer(path, 3);
      writer.write({{"a", at::zeros({2, 2})}});
      const auto refuses = [&](const std::string& words, const std::vector<Field>& fields) {
        return fails_with(ErrorCode::invalid_argument, {words}, [&] { writer.write(fields); });
      };
      EXPECT_TRUE(refuses("[3]", {{"a", at::zeros({1, 3})}}));
      EXPECT_TRUE(refuses("float64", {{"a", at::zeros({1, 2}, at::kDouble)}}));
      EXPECT_TRUE(refuses("2 of 3", {{"a", at::zeros({2, 2})}}));
      EXPECT_TRUE(fails_with(ErrorCode::invalid_argument, {"2 of 3"}, [&] { writer.commit(); }));
    }
    EXPECT_EQ(read_file(path), "old");
  }
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(scratch.folder()), {}), 3);
}

TEST(Writer, ClearsUpAfterAKilledWriterOnANetworkFileSystem) {
  const Scratch scratch;
  const auto path = scratch.write("out.csv", "old");
  const auto count = [&] { return std::distance(std::filesystem::directory_iterator(scratch.folder()), {}); };
  detail::AtomicFile live(path, /*may_be_nameless=*/false);
  if (const auto child = ::fork(); child == 0) {
    const detail::AtomicFile killed(path, /*may_be_nameless=*/false);
    std::raise(SIGKILL);
  } else {
    ::waitpid(child, nullptr, 0);
  }
  EXPECT_EQ(read_file(path), "old");
  EXPECT_EQ(count(), 3);
  write_file(path, "new");
  EXPECT_EQ(count(), 2);
  live.append("newer");
  live.commit();
  EXPECT_EQ(read_file(path), "newer");
  EXPECT_EQ(count(), 1);
}

TEST(Writer, RefusesWhatAFormatCannotHold) {
  const Scratch scratch;
  EXPECT_TRUE(fails_with(ErrorCode::invalid_argument, {".npz"}, [&] { Writer(scratch / "out.npy", 1); }));
  EXPECT_TRUE(fails_with(ErrorCode::invalid_argument, {"'id'", ".csv"},
                         [&] { Writer(scratch / "out.npz", 1).write({{.name = "id", .text = {"a"}}}); }));
  std::ofstream full("/dev/full");
  EXPECT_TRUE(fails_with(ErrorCode::io, {"full"}, [&] { Writer(full, 1).write({{"a", at::zeros({1})}}); }));
}

}  // namespace
}  // namespace laplace::test
