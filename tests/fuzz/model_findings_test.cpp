// Small files that crashed the readers of networks, or made them allocate without bound.
#include <gtest/gtest.h>
#include <laplace/laplace.h>

#include "fixtures/folder.h"
#include "fuzz/memory.h"
#include "fuzz/pt2_input.h"
#include "fuzz/wrapping.h"
#include "model/building/graph_builder.h"
#include "model/ops/builtins.h"
#include "model/sources.h"
#include "serialization/archive.h"
#include "support/expect.h"
#include "support/scratch.h"

namespace laplace::fuzz {
namespace {

using detail::Record;

constexpr std::size_t a_little_memory = 16U << 20U;

/// The value after the first `label` is replaced.
std::string with_value(std::string input, const std::string& label, const std::string& value) {
  const auto start = input.find(label);
  EXPECT_NE(start, std::string::npos) << label;
  return input.replace(start + label.size(), json_value(input, start + label.size()).size(), value);
}

testing::AssertionResult pt2_is_refused(const std::string& bytes, const std::string& words,
                                        ErrorCode code = ErrorCode::invalid_file) {
  const MemoryFile file(bytes);
  return test::fails_with(code, {words},
                          [&] { within_memory(a_little_memory, [&] { detail::read_model_file(file.path(), ""); }); });
}

TEST(Pt2Findings, ARealNumberIsNoSize) {
  EXPECT_TRUE(pt2_is_refused(pt2_file(with_value(pt2_input("tied.pt2"), "\"as_int\": ", "1e308")), "an integer"));
}

TEST(Pt2Findings, AParameterAndABufferOfOneNameWouldMakeAnArchiveThatNothingLoads) {
  EXPECT_TRUE(
      pt2_is_refused(pt2_file(with_value(pt2_input("mlp.pt2"), "\"buffer_name\": ", "\"0.bias\"")), "'0.bias'"));
}

TEST(Pt2Findings, ViewsDoNotExpandWithoutBound) {
  const auto repeated = with_value(pt2_input("tied.pt2"), "\"strides\": ", R"([{"as_int": 0}])");
  EXPECT_TRUE(pt2_is_refused(pt2_file(with_value(repeated, "\"sizes\": ", R"([{"as_int": 100000000}])")), "limit"));
}

TEST(Pt2Findings, NestingRankAndNamesHaveLimits) {
  const auto input = pt2_input("tied.pt2");
  const auto nested = std::string(100'000, '[') + std::string(100'000, ']');
  EXPECT_TRUE(pt2_is_refused(pt2_file(with_value(input, "\"guards_code\": ", nested)), "1024 levels"));
  EXPECT_TRUE(pt2_is_refused(pt2_file(with_value(input, "\"in_spec\": ", '"' + nested + '"')), "1024 levels"));
  std::string axes = R"([{"as_int": 1})";
  for (int axis = 1; axis < 70; ++axis) {
    axes += R"(, {"as_int": 1})";
  }
  EXPECT_TRUE(pt2_is_refused(pt2_file(with_value(input, "\"sizes\": ", axes + "]")), "70 axes"));
  const std::string sizes_of_input = R"("x": {"dtype": 7, "sizes": )";
  EXPECT_TRUE(pt2_is_refused(pt2_file(with_value(input, sizes_of_input, axes + "]")), "64 axes"));
  EXPECT_TRUE(
      pt2_is_refused(pt2_file(with_value(input, sizes_of_input, R"([{"as_int": 1}, {"as_int": -2}])")), "negative"));
  auto named = pt2_input("dict.pt2");
  named.insert(named.find("logits", named.find("\"out_spec\"")), 2000, 'n');
  EXPECT_TRUE(pt2_is_refused(pt2_file(named), "long names"));
}

TEST(Pt2Findings, OnlyArithmeticIsWorkedOutWhileLoading) {
  EXPECT_TRUE(pt2_is_refused(pt2_file(with_value(pt2_input("tied.pt2"), "\"target\": ", "\"_operator.format\"")),
                             "not arithmetic", ErrorCode::unsupported_network));
}

TEST(Pt2Findings, MembersDoNotShareTheirBytes) {
  auto bytes = as_zip({{"model/archive_format", std::string(1000, 'x')}, {"model/other", ""}});
  bytes.replace(bytes.rfind("PK\1\2") + 20, 4, little_endian(1000, 4));
  EXPECT_TRUE(pt2_is_refused(bytes, "more bytes than it has"));
}

TEST(Pt2Findings, TorchScriptDoesNotLoadUnderASafeName) {
  const test::Scratch scratch;
  const auto script = test::read_file(std::filesystem::path(LAPLACE_FIXTURES) / "mlp.traced");
  for (const auto* name : {"net.pt2", "net.laplace"}) {
    EXPECT_TRUE(test::fails_with(ErrorCode::invalid_file, {name, "TorchScript"},
                                 [&] { detail::read_model_file(scratch.write(name, script), ""); }));
  }
  EXPECT_NO_THROW(detail::read_model_file(scratch.write("net.pt", script), ""));
}

testing::AssertionResult program_is_refused(Record::Integers code, std::string word, const std::string& entry) {
  Record record;
  record.put_integer("version", 1);
  record.put("code", std::move(code));
  record.put_string("strings", std::move(word));
  record.put("reals", Record::Reals{});
  return test::fails_with(ErrorCode::invalid_file, {entry},
                          [&] { within_memory(a_little_memory, [&] { detail::stored_model(record); }); });
}

TEST(ProgramFindings, ACountOfValuesAloneAllocatesNothing) {
  EXPECT_TRUE(program_is_refused({1, 1, 0, 0, 0, 1 << 24, 0, 0}, "x", "code"));
}

TEST(ProgramFindings, ALongStringIsNotCopiedForEachUse) {
  Record::Integers code{1, 1, 0, 0, 1000};
  for (int constant = 0; constant < 1000; ++constant) {
    code.insert(code.end(), {5, 0});
  }
  EXPECT_TRUE(program_is_refused(code, std::string(100'000, 'x'), "strings"));
}

TEST(ProgramFindings, AnAxisBeyondAnyIntegerIsTheFilesFault) {
  detail::GraphBuilder builder;
  const auto value = builder.input({.name = "x"});
  const auto axes = builder.constant(detail::tuple_of({c10::IValue(0.25)}));
  const auto output = builder.op("flip", {{"self", value}, {"dims", axes}});
  auto program = detail::graph_record(std::move(builder).finish(output, {}));
  program.put("reals", Record::Reals{1e300});
  Record archive;
  archive.put_part("network", program);
  const test::Scratch scratch;
  detail::write_archive(scratch / "huge", archive);
  EXPECT_TRUE(test::fails_with(ErrorCode::invalid_file, {"huge", "overflow"}, [&] { load(scratch / "huge"); }));
}

TEST(ProgramFindings, ABatchIsNotPaddedWithoutBound) {
  const auto load_with = [](std::int64_t least) {
    detail::GraphBuilder builder;
    const auto output = builder.op("relu", {{"self", builder.input({.name = "x"})}});
    detail::stored_model(detail::graph_record(std::move(builder).finish(output, {.least = least})));
  };
  EXPECT_NO_THROW(load_with(64));
  EXPECT_TRUE(test::fails_with(ErrorCode::invalid_file, {"code"}, [&] { load_with(INT64_MAX / 2); }));
}

TEST(ProgramFindings, ALongConstantIsNotCopiedForEachCall) {
  detail::GraphBuilder builder;
  const auto value = builder.input({.name = "x"});
  const auto axes = builder.constant(detail::tuple_of(std::vector<c10::IValue>(2000, 0)));
  const auto mode = builder.constant(std::string(50'000, 'x'));
  const auto flipped = builder.op("flip", {{"self", value}, {"dims", axes}});
  const auto output = builder.op("gelu", {{"self", flipped}, {"approximate", mode}});
  auto graph = std::move(builder).finish(output, {});
  const auto pair = graph.body.nodes;
  for (int copy = 0; copy < 1000; ++copy) {
    for (auto node : pair) {
      node.inputs[0] = value;
      node.outputs = {graph.value_count++};
      graph.body.nodes.push_back(node);
    }
  }
  const auto record = detail::graph_record(graph);
  EXPECT_NO_THROW(within_memory(a_little_memory, [&] { detail::stored_model(record); }));
}

}  // namespace
}  // namespace laplace::fuzz
