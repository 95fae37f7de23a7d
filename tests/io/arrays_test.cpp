#include <fmt/format.h>
#include <gmock/gmock.h>

#include "files.h"

namespace laplace::test {
namespace {

using namespace std::string_literals;
using testing::ElementsAre;
using testing::HasSubstr;

std::string int_npy(std::int64_t rows, std::int64_t first = 0) {
  return npy("<i8", fmt::format("{},", rows), raw_bytes(at::arange(first, first + rows)));
}

testing::AssertionResult is_refused(const std::string& bytes, const std::string& words) {
  return fails_with(ErrorCode::invalid_file, {"'file'", words}, [&] { only_input(bytes); });
}

TEST(Npy, ReadsEveryTypeInBothByteOrdersAndBothLayouts) {
  const std::vector<std::tuple<std::string, at::ScalarType, at::ScalarType>> types{
      {"f8", at::kDouble, at::kDouble}, {"f4", at::kFloat, at::kFloat}, {"f2", at::kHalf, at::kHalf},
      {"i8", at::kLong, at::kLong},     {"i4", at::kInt, at::kInt},     {"i2", at::kShort, at::kShort},
      {"i1", at::kChar, at::kChar},     {"u1", at::kByte, at::kByte},   {"b1", at::kBool, at::kBool},
      {"u2", at::kUInt16, at::kLong},   {"u4", at::kUInt32, at::kLong}, {"u8", at::kUInt64, at::kLong}};
  const auto values = at::arange(24).reshape({4, 3, 2});
  for (const auto& [code, stored, read] : types) {
    for (const bool fortran : {false, true}) {
      SCOPED_TRACE(code + (fortran ? " in Fortran order" : ""));
      const auto data = raw_bytes((fortran ? values.permute({2, 1, 0}).contiguous() : values).to(stored));
      const auto big = swapped(data, static_cast<std::int64_t>(c10::elementSize(stored)));
      EXPECT_TRUE(is_same(only_input(npy("<" + code, "4, 3, 2", data, fortran)), values.to(read)));
      EXPECT_TRUE(is_same(only_input(npy(">" + code, "4, 3, 2", big, fortran)), values.to(read)));
    }
  }
}

TEST(Npy, StreamsLargeArraysInBoundedBatches) {
  const std::int64_t rows = 1'100'000;
  const auto values = at::arange(rows * 4).reshape({rows, 4});
  const auto in_rows = npy("<i8", "1100000, 4", raw_bytes(values));
  const auto in_columns = npy("<i8", "1100000, 4", raw_bytes(values.t()), /*fortran=*/true);
  for (const auto& bytes : {in_rows, in_columns, zipped({{"x.npy", in_columns}})}) {
    const auto data = open_bytes(bytes, {.with_targets = false});
    EXPECT_EQ(data.description().rows, rows);
    data.for_each([&](const Batch& batch) { EXPECT_LT(batch.inputs.tensors[0].size(0), rows); });
    EXPECT_TRUE(is_same(gather(data).inputs.tensors[0], values));
  }
}

TEST(Npy, RefusesWhatItCannotReadExactly) {
  EXPECT_TRUE(is_refused(npy("<f4", "3,", "12345678"), "cut short"));
  EXPECT_TRUE(is_refused(npy("<f4", "1,", "12345678"), "more bytes"));
  EXPECT_TRUE(is_refused(gzipped(npy("<f4", "1,", "12345678")), "more bytes"));
  EXPECT_TRUE(is_refused(npy("<f4", "-1,", ""), "'shape'"));
  EXPECT_TRUE(is_refused(npy("<u8", "1,", std::string(8, '\xFF')), "too large for int64"));
  EXPECT_TRUE(fails_with(ErrorCode::invalid_data, {"object"}, [] { only_input(npy("|O", "1,", "pickle")); }));
  EXPECT_TRUE(fails_with(ErrorCode::invalid_data, {"<c8"}, [] { only_input(npy("<c8", "1,", "12345678")); }));
  EXPECT_TRUE(fails_with(ErrorCode::invalid_data, {"no rows"}, [] { only_input(npy("<f4", "0, 3", "")); }));
  EXPECT_TRUE(fails_with(ErrorCode::invalid_data, {"no rows"}, [] { only_input(npy("<f4", "", "1234")); }));
}

TEST(Limits, AreEnforcedFromTheHeaderAlone) {
  EXPECT_TRUE(is_refused(npy("|u1", "1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1", "x"), "limit is 16"));
  EXPECT_TRUE(is_refused(npy("<f8", "1, 4611686018427387904, 4", ""), "limit is 4.0 GiB"));
  EXPECT_TRUE(is_refused(npy("<f8", "4611686018427387904, 4", ""), "cut short"));
  EXPECT_TRUE(is_refused("\x93NUMPY\2\0\xFF\xFF\xFF\x7F"s, "limit is 1.0 MiB"));
  EXPECT_TRUE(is_refused(raw_bytes(at::tensor(std::int64_t{1} << 33)) + "{}", "limit is 16.0 MiB"));
  EXPECT_TRUE(is_refused(safetensors("{\"a\":" + std::string(100000, '['), ""), "nesting"));
  EXPECT_TRUE(is_refused(gzipped(gzipped("a,b\n1,2\n")), "twice"));
  EXPECT_TRUE(fails_with(ErrorCode::invalid_file, {"cut short"},
                         [] { open_bytes(gzipped(npy("<f8", "1, 500000000", "")), {.with_targets = false}); }));
}

TEST(Idx, ReadsImagesWithLabelsGzippedOrNot) {
  const auto images = at::arange(12, at::kByte).reshape({3, 2, 2});
  const auto file = "\0\0\x08\3\0\0\0\3\0\0\0\2\0\0\0\2"s + raw_bytes(images);
  const Scratch scratch;
  const auto labels = scratch.write("labels.gz", gzipped("\0\0\x0B\1\0\0\0\3\1\2\0\7\xFF\x9C"s));
  for (const auto& bytes : {file, gzipped(file), gzipped(file.substr(0, 19)) + gzipped(file.substr(19))}) {
    const auto all = gather(read_data(scratch.write("images", bytes), {.labels = labels}));
    EXPECT_TRUE(is_same(all.inputs.tensors.at(0), images));
    EXPECT_TRUE(is_same(all.targets, at::tensor({258, 7, -100}, at::kShort)));
  }
  EXPECT_TRUE(fails_with(ErrorCode::invalid_data, {"--labels"}, [&] { open_bytes(file); }));
  EXPECT_TRUE(fails_with(ErrorCode::invalid_data, {"labels.gz' has 3 rows", "has 4"},
                         [&] { open_bytes(int_npy(4), {.labels = labels}); }));
}

TEST(Safetensors, ReadsNamedInputsAndTargets) {
  const auto x = at::arange(4).to(at::kBFloat16).reshape({2, 2});
  const auto file = safetensors(R"({"__metadata__":{"format":"pt"},)"
                                R"("y":{"dtype":"U8","shape":[2],"data_offsets":[10,12]},)"
                                R"("mask":{"dtype":"BOOL","shape":[2],"data_offsets":[8,10]},)"
                                R"("x":{"dtype":"BF16","shape":[2,2],"data_offsets":[0,8]}})",
                                raw_bytes(x) + "\0\2\5\6"s);
  for (const auto& bytes : {file, gzipped(file)}) {
    const auto all = gather(open_bytes(bytes));
    ASSERT_THAT(all.inputs.names, ElementsAre("mask", "x"));
    EXPECT_TRUE(is_same(all.inputs.tensors[0].view(at::kByte), at::tensor({0, 1}, at::kByte)));
    EXPECT_TRUE(is_same(all.inputs.tensors[1], x));
    EXPECT_TRUE(is_same(all.targets, at::tensor({5, 6}, at::kByte)));
  }
  EXPECT_FALSE(gather(open_bytes(file, {.with_targets = false})).targets.defined());
}

TEST(Safetensors, RefusesAHeaderThatDisagreesWithTheData) {
  const auto entry = [](const std::string& shape, const std::string& offsets) {
    return safetensors(R"({"x":{"dtype":"F32","shape":)" + shape + R"(,"data_offsets":)" + offsets + "}}", "12345678");
  };
  EXPECT_TRUE(is_refused(entry("[2]", "[0,4]"), "data_offsets"));
  EXPECT_TRUE(is_refused(entry("[2]", "[4,12]"), "cut short"));
  EXPECT_TRUE(is_refused(entry("[2.5]", "[0,8]"), "shape"));
  EXPECT_TRUE(is_refused(entry("[2]", "[18446744073709551608,0]"), "data_offsets"));
  EXPECT_TRUE(is_refused(safetensors(R"({"x":3})", ""), "damaged"));
}

TEST(Npz, LeavesOutWhatCannotBeAnInputAndSaysSo) {
  for (const bool deflate : {false, true}) {
    std::vector<std::string> notes;
    const auto file = zipped({{"X.npy", int_npy(3)},
                              {"names.npy", npy("<U1", "3,", std::string(12, 'a'))},
                              {"scale.npy", int_npy(2)},
                              {"y.npy", int_npy(3, 7)}},
                             deflate);
    const auto all = gather(open_bytes(file, {.on_message = [&](const Message& note) { notes.push_back(note.text); }}));
    ASSERT_EQ(all.inputs.tensors.size(), 1U);
    EXPECT_TRUE(is_same(all.inputs.tensors[0], at::arange(3)));
    EXPECT_TRUE(is_same(all.targets, at::arange(7, 10)));
    EXPECT_THAT(notes, ElementsAre(HasSubstr("'names'"), HasSubstr("'scale'")));
  }
}

TEST(Npz, TakesTensorsByName) {
  const auto file = zipped({{"x_test.npy", int_npy(2)}, {"x_train.npy", int_npy(3, 4)}, {"y_train.npy", int_npy(3)}});
  const auto all = gather(open_bytes(file, {.targets = {"y_train"}, .features = {"x_train"}}));
  EXPECT_TRUE(is_same(all.inputs.tensors.at(0), at::arange(4, 7)));
  EXPECT_TRUE(is_same(all.targets, at::arange(3)));
  EXPECT_TRUE(fails_with(ErrorCode::invalid_data, {"--target", "'y_train'"}, [&] { open_bytes(file); }));
  EXPECT_TRUE(fails_with(ErrorCode::invalid_data, {"has 3 rows", "has 2"}, [&] { only_input(file); }));
  EXPECT_TRUE(fails_with(ErrorCode::invalid_data, {"'y' in 'file' has 2 rows"},
                         [] { open_bytes(zipped({{"x.npy", int_npy(3)}, {"y.npy", int_npy(2)}})); }));
}

TEST(Checksums, CatchAChangedByte) {
  auto npz = zipped({{"x.npy", npy("|u1", "5,", "hello")}});
  npz[npz.find("hello")] = 'j';
  EXPECT_TRUE(is_refused(npz, "damaged"));
  auto gzip = gzipped(int_npy(3));
  gzip[gzip.size() - 6] ^= 1;
  EXPECT_TRUE(is_refused(gzip, "damaged"));
}

TEST(Files, OfOtherKindsAreNamed) {
  EXPECT_TRUE(is_refused("", "empty"));
  EXPECT_TRUE(is_refused("PAR1\x15\x04", "Parquet"));
  EXPECT_TRUE(is_refused(zipped({{"[Content_Types].xml", "<a/>"}}), "spreadsheet"));
  EXPECT_TRUE(is_refused(zipped({{"data/data.pkl", "x"}}), "torch.save"));
  EXPECT_TRUE(fails_with(ErrorCode::invalid_file, {".npy file"}, [] { open_bytes("a,b\n1,2\n", {}, "x.npy"); }));
  const Scratch scratch;
  EXPECT_TRUE(fails_with(ErrorCode::invalid_file, {"folder"}, [&] { read_data(scratch.folder()); }));
  EXPECT_TRUE(fails_with(ErrorCode::invalid_file, {"absent", "No such file"}, [&] { read_data(scratch / "absent"); }));
}

TEST(Files, DamagedAnywhereGiveAnErrorOrRowsButNothingElse) {
  const auto table = "id;\"a\";y\r\nr1;1,5;0\r\nr2;\"2\";1\r\n"s;
  const std::vector<std::string> binary{
      npy(">i2", "2, 2", "12345678", /*fortran=*/true), gzipped(int_npy(3)), "\0\0\x08\2\0\0\0\2\0\0\0\1ab"s,
      safetensors(R"({"x":{"dtype":"F32","shape":[2],"data_offsets":[0,8]}})", "12345678"),
      zipped({{"x.npy", int_npy(3)}}, /*deflate=*/true)};
  for (const auto& file : binary) {
    for (std::size_t size = 0; size < file.size(); ++size) {
      EXPECT_THROW(only_input(file.substr(0, size)), Error) << size << " of " << file.size() << " bytes";
    }
  }
  auto files = binary;
  files.push_back(table);
  for (const auto& file : files) {
    for (std::size_t position = 0; position < file.size(); ++position) {
      for (const char byte : {'\0', '"', '9', '\xFF'}) {
        auto changed = file;
        changed[position] = byte;
        try {
          EXPECT_GT(
              only_input(changed, {.features = file == table ? std::vector{"a"s} : std::vector<std::string>()}).numel(),
              0);
        } catch (const Error& error) {
          EXPECT_THAT(error.what(), HasSubstr("'file'"));
        }
      }
    }
  }
}

}  // namespace
}  // namespace laplace::test
