#include <torch/csrc/jit/api/module.h>

#include "support.h"

namespace laplace::test {
namespace {

torch::jit::Module scripted(const std::string& forward) {
  torch::jit::Module module("Net");
  module.register_parameter("weight", torch::tensor({2.0F, 3.0F}).requires_grad_(), false);
  module.register_attribute("training", c10::BoolType::get(), true);
  module.register_attribute("calls", c10::IntType::get(), 0);
  module.define(forward);
  return module;
}

TEST(ScriptModule, SharesItsParametersAndIsLeftAsItWas) {
  const auto module = scripted("def forward(self, x):\n  return torch.dropout(x * self.weight, 0.5, self.training)\n");
  const auto model = detail::script_model(module, "");
  const auto weight = module.attr("weight").toTensor();
  EXPECT_TRUE(model->parameters().at(0).value.is_same(weight));
  const auto x = torch::ones({4, 2});
  EXPECT_TRUE(is_close(detail::stored_model(model->store({x}, 8))->forward({x}), x * weight, 0));
  EXPECT_TRUE(module.is_training());
  EXPECT_TRUE(model->parameters().at(0).trainable);
  weight.set_requires_grad(false);
  EXPECT_FALSE(model->parameters().at(0).trainable);
}

TEST(ScriptModule, KeepsItsOwnChecksAndNamesAnUnstorableOpWhenItIsReached) {
  const auto model = detail::script_model(scripted(R"(
def forward(self, x):
  assert x.dim() == 2, "wants rows"
  if x.size(0) > 3:
    x = (x * self.weight).resize_([2])
  return x
)"),
                                          "");
  const auto run = [&](const std::vector<std::int64_t>& shape) { return model->forward({torch::ones(shape)}); };
  EXPECT_EQ(run({3, 2}).size(0), 3);
  EXPECT_TRUE(fails_with(ErrorCode::invalid_data, {"wants rows"}, [&] { run({3}); }));
  EXPECT_TRUE(fails_with(ErrorCode::unsupported_network, {"resize_", "'weight'"}, [&] { run({4, 2}); }));
}

TEST(ScriptModule, PicksFromListsAndDictionariesThatGrow) {
  const auto module = scripted(R"(
def forward(self, x):
  levels = [x]
  for i in range(3):
    levels.append(levels[-1] * self.weight)
  named = {"first": levels}
  named["rest"] = levels[2:]
  return named
)");
  const auto x = torch::ones({1, 2});
  const auto model = detail::stored_model(detail::script_model(module, "rest.1")->store({x}, 4));
  EXPECT_TRUE(is_close(model->forward({x}), torch::tensor({{8.0F, 27.0F}}), 0));
}

TEST(ScriptModule, WithStateOrOtherArgumentsIsRefused) {
  const auto refuses = [](const char* forward, const char* words) {
    return fails_with(ErrorCode::unsupported_network, {words}, [&] { detail::script_model(scripted(forward), ""); });
  };
  EXPECT_TRUE(refuses("def forward(self, x):\n  self.calls = self.calls + 1\n  return x * self.calls\n", "'calls'"));
  EXPECT_TRUE(refuses("def forward(self, x, steps: int):\n  return x * steps\n", "'steps'"));
  EXPECT_TRUE(refuses("def other(self, x):\n  return x\n", "no forward"));
}

}  // namespace
}  // namespace laplace::test
