// What SECURITY.md promises of loading an archive.
#include <ATen/ATen.h>
#include <gtest/gtest.h>
#include <laplace/laplace.h>

#include <cstring>

#include "fixtures/folder.h"
#include "fuzz/memory.h"
#include "fuzz/sealing.h"
#include "fuzz/wrapping.h"
#include "model/ops/observer.h"
#include "model/program/graph.h"
#include "model/sources.h"
#include "serialization/archive.h"
#include "support/expect.h"
#include "support/scratch.h"

namespace laplace::fuzz {
namespace {

class ArchiveSafety : public testing::Test {
 protected:
  ArchiveSafety() {
    Laplace posterior(Network::load(std::filesystem::path(LAPLACE_FIXTURES) / "mlp.pt2"));
    posterior.fit(at::arange(24, at::kFloat).cos().view({6, 4}), at::arange(6, at::kLong) % 3);
    posterior.save(path);
    bytes = test::read_file(path);
    record = detail::read_archive(path).record;
  }

  static void load_in_little_memory(const std::string& content) {
    const MemoryFile file(content);
    within_memory(1U << 20U, [&] { load(file.path()); });
  }

  static testing::AssertionResult is_refused(const std::string& content, const std::string& words) {
    return test::fails_with(ErrorCode::invalid_file, {words}, [&] { load_in_little_memory(content); });
  }

  test::Scratch scratch;
  std::filesystem::path path = scratch / "net.laplace";
  std::string bytes;
  detail::Record record;
};

TEST_F(ArchiveSafety, TheFuzzerWritesTheBytesThatSaveDoes) {
  EXPECT_EQ(archive_bytes(record), bytes);
}

TEST_F(ArchiveSafety, AChangeAtEveryPlaceAndACutAtEveryLengthIsDetected) {
  for (std::size_t place = 0; place < bytes.size(); ++place) {
    auto flipped = bytes;
    flipped[place] = static_cast<char>(flipped[place] ^ (1U << (place % 8)));
    ASSERT_TRUE(is_refused(flipped, place < 8 ? "not a laplace archive" : "checksum")) << place;
    ASSERT_TRUE(is_refused(bytes.substr(0, place), place == 0 ? "empty" : "truncated")) << place;
  }
}

TEST_F(ArchiveSafety, ANewerContainerOrProgramIsRefusedWithItsVersion) {
  EXPECT_TRUE(
      is_refused(sealed(bytes.replace(8, 8, little_endian(9, 4) + little_endian(7, 4))), "reader of version 7"));
  record.put_integer("network/version", 3);
  EXPECT_TRUE(is_refused(archive_bytes(record), "version 3"));
}

TEST_F(ArchiveSafety, NoNumberInTheManifestMakesLoadingAllocateMuch) {
  std::size_t refused = 0;
  std::size_t tried = 0;
  // Small counts, sizes and integers end in zeros, and little else does. Each becomes some millions or more.
  const std::string zeros(5, '\0');
  std::uint64_t manifest = 0;
  std::memcpy(&manifest, &bytes[24], sizeof(manifest));
  for (auto place = bytes.find(zeros, 68); place < 64 + manifest; place = bytes.find(zeros, place + 8), ++tried) {
    auto changed = bytes;
    changed[place + 1] = 0x40;
    try {
      load_in_little_memory(sealed(changed));
    } catch (const Error&) {
      ++refused;
    }
  }
  EXPECT_GT(tried, 200);
  EXPECT_GT(refused, tried / 2);
}

TEST_F(ArchiveSafety, ATensorHasAtMost32Axes) {
  record.put("unknown", at::ones(std::vector<std::int64_t>(32, 1)));
  auto content = archive_bytes(record);
  EXPECT_NO_THROW(load_in_little_memory(content));
  const auto count = content.find(little_endian(32, 8), content.find("unknown"));
  content.replace(count, 8, little_endian(33, 8) + little_endian(1, 8));
  std::uint64_t manifest = 0;
  std::memcpy(&manifest, &content[24], sizeof(manifest));
  content.replace(24, 8, little_endian(manifest + 8, 8)).append(64, '\0');
  EXPECT_TRUE(is_refused(sealed(content), "impossible shape"));
}

TEST_F(ArchiveSafety, LoadingRunsNoOpOfTheNetworkAndRefusesOneThatReadsFiles) {
  struct Watcher : detail::OpObserver {
    void on_op(const c10::OperatorHandle& op, torch::jit::Stack& stack) override {
      layers += op.schema().name() == "aten::linear" || op.schema().name() == "aten::batch_norm" ? 1 : 0;
      op.callBoxed(stack);
    }
    int layers = 0;
  } watcher;
  watcher.observe([&] { return load(path), at::Tensor(); });
  EXPECT_EQ(watcher.layers, 0);
  const auto network = detail::stored_model(record.part("network"));
  watcher.observe([&] { return network->forward({at::ones({2, 4})}); });
  EXPECT_EQ(watcher.layers, 3);

  auto graph = detail::read_graph(record.part("network"));
  const auto name = graph.value_count++;
  graph.constants.emplace(name, (scratch / "made").string());
  auto& node = graph.body.nodes.front();
  node = {.op = "aten::from_file", .inputs = {name}, .outputs = node.outputs, .names = {"filename"}};
  record.put_part("network", detail::graph_record(graph));
  EXPECT_TRUE(is_refused(archive_bytes(record), "aten::from_file is not among"));
}

}  // namespace
}  // namespace laplace::fuzz
