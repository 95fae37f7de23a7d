#include "model/program/program.h"

#include <gmock/gmock.h>

#include <atomic>
#include <set>
#include <thread>

#include "model/building/graph_builder.h"
#include "model/ops/op_table.h"
#include "support.h"

namespace laplace::test {
namespace {

using detail::Graph;
using detail::GraphBuilder;
using detail::Program;
using detail::Values;

// x, after `turns` times: x·w if that sums to more than 0, and tanh(x) if not.
Graph looping_graph(std::int64_t turns) {
  GraphBuilder b;
  const auto x = b.input({"x", at::kFloat, std::vector<std::int64_t>{2}});
  const auto w = b.tensor(detail::TensorRole::parameter, {"w", torch::tensor({{0.0F, 1.0F}, {-2.0F, 0.0F}}), true});
  const auto result = b.loop({b.constant(turns), b.constant(true), x}, [&](const Values& state) {
    const auto product = b.op("matmul", {{"self", state[1]}, {"other", w}});
    const auto positive = b.op("gt.Scalar", {{"self", b.op("sum", {{"self", product}})}, {"other", b.constant(0)}});
    const auto next = b.branch(
        positive, [&](const Values&) { return Values{product}; },
        [&](const Values&) { return Values{b.op("tanh", {{"self", state[1]}})}; });
    return Values{b.constant(true), next[0]};
  });
  return std::move(b).finish(result[0], {});
}

testing::AssertionResult is_invalid(const Graph& graph, const char* words) {
  return fails_with(ErrorCode::invalid_file, {words}, [&] { Program{graph}; });
}

TEST(Program, RunsLoopsAndBranchesOnManyThreads) {
  const auto program = detail::stored_model(detail::graph_record(looping_graph(3)));
  const auto x = torch::tensor({{1.0F, 0.25F}});
  const auto expected = torch::tensor({{-0.5F, 1.0F}}).tanh().tanh();
  std::atomic<int> right = 0;
  {
    std::vector<std::jthread> threads(4);
    for (auto& thread : threads) {
      thread = std::jthread([&] {
        for (int turn = 0; turn < 50; ++turn) {
          right += program->forward({x}).equal(expected) ? 1 : 0;
        }
      });
    }
  }
  EXPECT_EQ(right, 200);
}

TEST(Program, FreesAValueAfterItsLastUse) {
  GraphBuilder b;
  auto value = b.input({"x"});
  for (int i = 0; i < 6; ++i) {
    value = b.op("sin", {{"self", value}});
  }
  const Program program(std::move(b).finish(value, {}));
  struct Watcher : detail::OpObserver {
    void on_op(const c10::OperatorHandle& op, torch::jit::Stack& stack) override {
      most_alive = std::max(most_alive, std::ranges::count_if(results, [](const auto& r) { return !r.expired(); }));
      op.callBoxed(stack);
      results.emplace_back(stack[0].toTensor().getIntrusivePtr());
    }
    std::vector<c10::weak_intrusive_ptr<c10::TensorImpl, c10::UndefinedTensorImpl>> results;
    std::ptrdiff_t most_alive = 0;
  } watcher;
  watcher.observe([&, x = torch::ones({2})] { return program.forward({x}); });
  EXPECT_EQ(watcher.results.size(), 6);
  EXPECT_EQ(watcher.most_alive, 1);
}

TEST(Program, PlacesConstantsAndNewTensorsBesideItsParameters) {
  GraphBuilder b;
  const auto x = b.input({"x"});
  const auto weight = torch::ones({3});
  const auto w = b.tensor(detail::TensorRole::parameter, {"w", weight});
  const auto c = b.tensor(detail::TensorRole::constant, {"", torch::ones({3})});
  const auto made = b.op("arange", {{"end", b.constant(3)}});
  const auto all = b.op("cat", {{"tensors", b.tuple({x, w, c, made})}});
  auto graph = std::move(b).finish(all, {});
  graph.tensors[0].named.value = weight.to(at::kMeta);  // as when a module that shares it has moved
  EXPECT_TRUE(Program(graph).forward({torch::ones({2}, at::kMeta)}).is_meta());
}

TEST(Program, StopsALoopThatNeverEnds) {
  GraphBuilder b;
  const auto yes = b.constant(true);
  const auto result =
      b.loop({b.constant(INT64_MAX), yes, b.input({"x"})}, [&](const Values& state) { return Values{yes, state[1]}; });
  const Program program(std::move(b).finish(result[0], {}));
  EXPECT_TRUE(fails_with(ErrorCode::unsupported_network, {"turns"},
                         [&] { static_cast<void>(program.forward({torch::ones({1})})); }));
}

TEST(Program, RefusesAMalformedGraph) {
  const auto changed = [](const auto& change) {
    auto graph = looping_graph(1);
    change(graph, graph.body.nodes.at(0).blocks.at(0).nodes.at(0));
    return graph;
  };
  EXPECT_TRUE(is_invalid(changed([](auto& graph, auto& node) { graph.body.outputs = node.outputs; }), "not set"));
  EXPECT_TRUE(is_invalid(changed([](auto&, auto& node) { node.inputs[0] = node.outputs[0]; }), "not set"));
  EXPECT_TRUE(is_invalid(changed([](auto&, auto& node) { node.outputs[0] = node.inputs[0]; }), "twice"));
  EXPECT_TRUE(is_invalid(changed([](auto&, auto& node) { node.names[1] = "weight"; }), "'other'"));
  EXPECT_TRUE(is_invalid(changed([](auto&, auto& node) { node.op = "system"; }), "'system'"));
  EXPECT_TRUE(is_invalid(changed([](auto&, auto& node) { node.op = "aten::nothing"; }), "aten::nothing"));
  const auto unlisted = [](auto&, auto& node) {
    node = {"aten::set_.source_Tensor", node.inputs, node.outputs, {"self", "source"}};
  };
  EXPECT_TRUE(is_invalid(changed(unlisted), "not among"));
  // Both tables grow, so these may be ops of a later version.
  EXPECT_TRUE(is_invalid(changed(unlisted), "upgrade laplace"));
  EXPECT_TRUE(is_invalid(changed([](auto&, auto& node) { node.op = "later"; }), "upgrade laplace"));
}

TEST(Program, FromAChangedRecordIsRefusedOrRuns) {
  const auto record = detail::graph_record(looping_graph(2));
  const auto& code = record.integers("code");
  int refused = 0;
  for (std::size_t place = 0; place < code.size(); ++place) {
    const auto old = std::min(code[place], INT64_MAX - 3);
    for (const auto value : {std::int64_t{-1}, std::int64_t{0}, old + 1, old + 3, std::int64_t{1} << 16, INT64_MIN}) {
      auto changed = record;
      auto wrong = code;
      wrong[place] = value;
      if (value == std::int64_t{1} << 16 && code[place] == 2) {
        continue;  // a valid, long loop
      }
      changed.put("code", wrong);
      try {
        EXPECT_TRUE(detail::stored_model(changed)->forward({torch::ones({1, 2})}).defined());
      } catch (const Error&) {
        ++refused;
      }
    }
    auto cut = record;
    cut.put("code", Record::Integers(code.begin(), code.begin() + static_cast<std::ptrdiff_t>(place)));
    EXPECT_TRUE(fails_with(ErrorCode::invalid_file, {"code"}, [&] { detail::stored_model(cut); }));
  }
  EXPECT_GT(refused, 0);
}

TEST(Program, RefusesDeepNestingAndNewerVersions) {
  auto graph = looping_graph(1);
  for (int depth = 0; depth < 200; ++depth) {
    graph.body.nodes = {{.op = "if", .blocks = {{{}, graph.body.nodes, {}}}}};
  }
  EXPECT_TRUE(
      fails_with(ErrorCode::invalid_file, {"code"}, [&] { detail::stored_model(detail::graph_record(graph)); }));
  auto record = detail::graph_record(looping_graph(1));
  record.put_integer("version", 2);
  EXPECT_TRUE(fails_with(ErrorCode::invalid_file, {"version 2"}, [&] { detail::stored_model(record); }));
}

TEST(OpTable, NamesOnlyOpsThatExistAndNoUnsafeOnes) {
  std::set<std::string, std::less<>> existing;
  for (const auto& op : c10::Dispatcher::singleton().getAllOpNames()) {
    existing.emplace(detail::base_name(op.name));
  }
  for (const auto name : detail::storable_ops()) {
    EXPECT_TRUE(existing.contains(name) || existing.contains(std::string(name) + "_")) << name;
  }
  for (const auto* name : {"from_file", "set_", "resize_", "empty.memory_format", "view.dtype", "_unsafe_view",
                           "_reshape_alias", "native_batch_norm", "randn", "add.out"}) {
    const auto& schema = detail::find_op(std::string("aten::") + name).value().schema();
    EXPECT_NE(detail::op_refusal(schema, [](auto) { return nullptr; }), "") << name;
  }
}

}  // namespace
}  // namespace laplace::test
