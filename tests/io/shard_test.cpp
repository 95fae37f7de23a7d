#include <set>

#include "files.h"

namespace laplace::test {
namespace {

/// Reads every part, checks what each says of itself, and joins them.
Batch gather_shards(const std::string& bytes, ReadOptions options, std::int64_t count) {
  std::vector<at::Tensor> inputs;
  std::vector<at::Tensor> targets;
  std::set<std::int64_t> sizes;
  std::set<std::string> checksums;
  for (std::int64_t index = 0, first = 0; index < count; ++index) {
    options.shard = {.index = index, .count = count};
    const auto data = open_bytes(bytes, options);
    const auto part = gather(data);
    const auto& said = data.description();
    EXPECT_EQ(std::tuple(said.shard.index, said.shard.count, said.first_row, said.rows),
              std::tuple(index, count, first, part.targets.size(0)));
    first += part.targets.size(0);
    sizes.insert(part.targets.size(0));
    checksums.insert(said.checksum);
    inputs.push_back(part.inputs.tensors.at(0));
    targets.push_back(part.targets);
  }
  EXPECT_LE(*sizes.rbegin() - *sizes.begin(), 1);
  EXPECT_EQ(checksums.size(), 1);
  return {.inputs = at::cat(inputs), .targets = at::cat(targets)};
}

TEST(Shards, OfArraysJoinToTheWhole) {
  const auto x = at::arange(22, at::kFloat).reshape({11, 2});
  const auto y = at::arange(11) + 100;
  const auto x_npy = npy("<f4", "11, 2", raw_bytes(x));
  const auto y_npy = npy("<i8", "11,", raw_bytes(y));
  const auto fortran = npy("<f4", "11, 2", raw_bytes(x.t()), /*fortran=*/true);
  const auto both = safetensors(R"({"x":{"dtype":"F32","shape":[11,2],"data_offsets":[88,176]},)"
                                R"("y":{"dtype":"I64","shape":[11],"data_offsets":[0,88]}})",
                                raw_bytes(y) + raw_bytes(x));
  const Scratch scratch;
  const ReadOptions labelled{.labels = scratch.write("y.npy.gz", gzipped(y_npy))};
  const std::vector<std::pair<std::string, ReadOptions>> files{
      {both, {}},
      {gzipped(both), {}},
      {zipped({{"x.npy", x_npy}, {"y.npy", y_npy}}), {}},
      {zipped({{"x.npy", fortran}, {"y.npy", y_npy}}, /*deflate=*/true), {}},
      {x_npy, labelled},
      {fortran, labelled}};
  for (const auto& [bytes, options] : files) {
    for (const std::int64_t count : {1, 4, 11}) {
      const auto all = gather_shards(bytes, options, count);
      EXPECT_TRUE(is_same(all.inputs.tensors[0], x));
      EXPECT_TRUE(is_same(all.targets, y));
    }
  }
}

TEST(Shards, OfALongTableKeepTheirCellsAndLines) {
  constexpr std::int64_t kLong = 49152;  // Three shards begin at bookmarks, and four between them.
  std::string table = "\xEF\xBB\xBFTitle\r\nid,a,y\r\n";
  for (std::int64_t row = 0; row < kLong; ++row) {  // three lines each
    table += "\"row\r\n" + std::to_string(row) + "\"," + std::to_string(row) + ",1\r\n\r\n";
  }
  std::int64_t next = 0;
  std::int64_t wrong = 0;
  const ReadOptions options{.targets = {"y"}, .keep = {"id"}, .on_kept = [&](const std::vector<std::string>& cells) {
                              wrong += cells.at(0) == "row\r\n" + std::to_string(next++ % kLong) ? 0 : 1;
                            }};
  for (const auto& [bytes, count] : {std::pair(table, 3), std::pair(table, 4), std::pair(gzipped(table), 2)}) {
    EXPECT_TRUE(
        is_same(gather_shards(bytes, options, count).inputs.tensors[0].flatten(), at::arange(kLong, at::kDouble)));
  }
  EXPECT_EQ(std::pair(next, wrong), std::pair(3 * kLong, 0L));

  table.replace(table.find(",40000,"), 7, ",forty,");
  const auto read = [&](std::int64_t index) {
    gather(open_bytes(table, {.targets = {"y"}, .features = {"a"}, .shard = Shard{index, 4}}));
  };
  read(2);
  EXPECT_TRUE(fails_with(ErrorCode::invalid_data, {"line 120003, column 2"}, [&] { read(3); }));
}

TEST(Shards, MustNotOutnumberTheRows) {
  for (const auto& bytes : {std::string("a\n1\n2\n"), npy("|u1", "2,", "ab")}) {
    for (const std::int64_t index : {0, 2}) {
      EXPECT_TRUE(fails_with(ErrorCode::invalid_argument, {"2 rows", "3 shards"},
                             [&] { only_input(bytes, {.shard = Shard{index, 3}}); }));
    }
    EXPECT_TRUE(
        fails_with(ErrorCode::invalid_argument, {"no shard 2"}, [&] { only_input(bytes, {.shard = Shard{2, 2}}); }));
  }
}

TEST(Shards, TheLastNoticesDamageAnywhereInAnNpz) {
  auto bytes = zipped({{"x.npy", npy("|u1", "6,", "UVWXYZ")}});
  bytes[bytes.find("UVWXYZ")] = 'A';
  EXPECT_TRUE(fails_with(ErrorCode::invalid_file, {"damaged"}, [&] { only_input(bytes, {.shard = Shard{2, 3}}); }));
}

TEST(Shards, HaveAChecksumOfTheContentAndTheColumns) {
  const Scratch scratch;
  const auto checksum = [&](const std::string& name, const std::string& table, ReadOptions options) {
    options.shard = Shard();
    return read_data(scratch.write(name, table), options).description().checksum;
  };
  const std::string table = "a,b,y\n1,2,0\n";
  const auto usual = checksum("one.csv", table, {.targets = {"y"}});
  EXPECT_EQ(checksum("two.csv", table, {.targets = {"y"}}), usual);
  const std::set<std::string> all{
      usual,
      checksum("one.csv", "a,b,y\n1,3,0\n", {.targets = {"y"}}),
      checksum("one.csv", table, {.targets = {"b"}}),
      checksum("one.csv", table, {.targets = {"y"}, .features = {"b", "a"}}),
      checksum("one.csv", table, {.targets = {"y"}, .classes = {"1", "0"}}),
      checksum("one.csv", table, {.labels = scratch.write("y.npy", npy("|u1", "1,", "0"))}),
      checksum("one.csv", table, {.labels = scratch.write("z.npy", npy("|u1", "1,", "1"))})};
  EXPECT_EQ(all.size(), 7);
  EXPECT_EQ(open_bytes(table, {.targets = {"y"}}).description().checksum, "");
}

TEST(Shards, ChecksumAllOfAFileUpToALimitAndThenSpans) {
  constexpr std::size_t kMebibyte = 1U << 20U;
  const std::string zeros((7 * kMebibyte / 2) + 1, '\0');
  const auto notices = [&](std::size_t place, std::uint64_t most) {
    auto changed = zeros;
    changed[place] = 1;
    return detail::checksum_of({detail::Bytes::of_string("", changed)}, "", most) !=
           detail::checksum_of({detail::Bytes::of_string("", zeros)}, "", most);
  };
  for (std::size_t place = 0; place < zeros.size(); place += kMebibyte / 4) {
    EXPECT_TRUE(notices(place, 4 * kMebibyte)) << place;
    EXPECT_EQ(notices(place, 2 * kMebibyte), place < kMebibyte || place >= zeros.size() - kMebibyte) << place;
  }
}

}  // namespace
}  // namespace laplace::test
