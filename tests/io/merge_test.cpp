#include <sstream>

#include "files.h"

namespace laplace::test {
namespace {

class MergeResults : public testing::Test {
 protected:
  /// Two rows for each shard; all six without one.
  std::filesystem::path write(const std::string& name, const std::optional<ResultPart>& part,
                              const std::vector<Field>& more = {}) const {
    const auto first = part ? 2 * part->data.shard.index : 0;
    const auto rows = part ? 2 : 6;
    const auto numbers = at::arange(first, first + rows);
    std::vector<Field> fields{{"z", numbers.to(at::kFloat).div(7)}, {"class", numbers}, {"a", numbers.sqrt()}};
    for (auto field : more) {
      if (field.values.defined()) {
        field.values = field.values.narrow(0, first, rows);
      } else {
        field.text = std::vector(field.text.begin() + first, field.text.begin() + first + rows);
      }
      fields.push_back(field);
    }
    Writer writer(scratch / name, rows, part);
    writer.write(fields);
    writer.commit();
    return scratch / name;
  }

  [[nodiscard]] ResultPart part(std::int64_t index) const {
    return {.data = {.shard = {.index = index, .count = 3}, .checksum = "d"}, .archive = archive, .settings = "\"é\""};
  }

  [[nodiscard]] std::vector<std::filesystem::path> parts(const std::string& extension,
                                                         const std::vector<Field>& more = {}) const {
    return {write("2" + extension, part(2), more), write("0" + extension, part(0), more),
            write("1" + extension, part(1), more)};
  }

  Scratch scratch;
  std::filesystem::path archive = scratch.write("archive", "weights");
};

TEST_F(MergeResults, GivesTheBytesOfOneRun) {
  for (const std::string from : {".safetensors", ".npz"}) {
    for (const std::string to : {".safetensors", ".npz", ".tsv"}) {
      EXPECT_EQ(merge_results(parts(from), scratch / ("merged" + to)), 6);
      EXPECT_EQ(read_file(scratch / ("merged" + to)), read_file(write("one" + to, {}))) << from << to;
    }
  }
  const std::vector<Field> ids{{.name = "id,\t", .text = {"=1", "a,\"b\"", "", "c\r\n\td", " é ", "007"}}};
  for (const std::string from : {".csv", ".tsv"}) {
    merge_results(parts(from, ids), scratch / "merged.tsv");
    EXPECT_EQ(read_file(scratch / "merged.tsv"), read_file(write("one.tsv", {}, ids))) << from;
    std::ostringstream table;
    merge_results(parts(from, ids), table);
    EXPECT_EQ(table.str(), read_file(write("one.csv", {}, ids))) << from;
  }
}

TEST_F(MergeResults, NamesAPartThatIsMissingRepeatedOrForeign) {
  for (const std::string extension : {".safetensors", ".npz", ".csv"}) {
    SCOPED_TRACE(extension);
    const auto good = parts(extension);
    const auto out = scratch.write("out" + extension, "old");
    const auto refuses = [&](const std::filesystem::path& first, std::initializer_list<std::string> words) {
      return fails_with(ErrorCode::invalid_file, words, [&] { merge_results({first, good[0], good[1]}, out); });
    };
    const auto odd = [&](const std::function<void(ResultPart&)>& change) {
      auto changed = part(1);
      change(changed);
      return write("odd" + extension, changed);
    };
    const auto blamed = "merge '" + (scratch / ("odd" + extension)).string();
    EXPECT_TRUE(
        fails_with(ErrorCode::invalid_file, {"1/3 is missing"}, [&] { merge_results({good[0], good[1]}, out); }));
    EXPECT_TRUE(refuses(odd([](auto& it) { it.data.shard.index = 0; }), {"odd", "repeats shard 0/3"}));
    EXPECT_TRUE(refuses(odd([&](auto& it) { it.archive = out; }), {blamed, "another archive"}));
    EXPECT_TRUE(refuses(odd([](auto& it) { it.data.checksum = "e"; }), {blamed, "other data"}));
    EXPECT_TRUE(refuses(odd([](auto& it) { it.data.shard.count = 4; }), {blamed, "one of 4"}));
    EXPECT_TRUE(refuses(odd([](auto& it) { it.settings = "--link mc"; }), {blamed, "--link mc"}));
    EXPECT_TRUE(refuses(write("odd" + extension, {}), {blamed, "not a part"}));
    const auto whole = read_file(good[2]);
    for (const auto size : {whole.size() - 2, whole.rfind('\n', whole.size() - 2) + 1}) {
      EXPECT_TRUE(refuses(scratch.write("odd" + extension, whole.substr(0, size)), {"odd"}));
    }
    EXPECT_EQ(read_file(out), "old");
  }
}

TEST_F(MergeResults, RefusesATableThatASpreadsheetChanged) {
  const auto tables = parts(".tsv");
  const auto written = read_file(tables[0]);
  for (const auto* cell : {"\n0,7", "\n(0.7", "\n0.7-"}) {
    scratch.write("2.tsv", std::string(written).replace(written.find("\n0.7"), 4, cell));
    EXPECT_TRUE(
        fails_with(ErrorCode::invalid_file, {"2.tsv", "changed"}, [&] { merge_results(tables, scratch / "out.csv"); }));
  }
}

TEST_F(MergeResults, RefusesAFormatThatWouldDifferFromOneRun) {
  EXPECT_TRUE(
      fails_with(ErrorCode::invalid_argument, {".csv"}, [&] { merge_results(parts(".tsv"), scratch / "out.npz"); }));
  const auto named = parts(".npz", {{"probs", at::ones({6, 2}), {"cat", "dog"}}});
  EXPECT_TRUE(fails_with(ErrorCode::invalid_argument, {"names"}, [&] { merge_results(named, scratch / "out.csv"); }));
}

}  // namespace
}  // namespace laplace::test
