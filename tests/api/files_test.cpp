#include <gmock/gmock.h>

#include "fixtures/folder.h"
#include "support/expect.h"
#include "support/scratch.h"
#include "support/second_device.h"
#include "support/zoo.h"

namespace laplace::test {
namespace {

TEST(ModelFiles, EveryFormOfOneNetworkGivesOnePosterior) {
  const Scratch scratch;
  torch::manual_seed(0);
  const auto x = torch::randn({11, 4});
  const auto y = torch::randint(2, {11});
  for (const auto& cell : plain_cells()) {
    const auto variance = [&](const std::string& file, torch::Device device) {
      Laplace posterior(Network::load(std::filesystem::path(LAPLACE_FIXTURES) / file),
                        {.weights = cell.weights, .structure = cell.structure, .prior_precision = 1});
      posterior.to(device);
      posterior.fit(x, y);
      posterior.save(scratch / "archive");
      return load(scratch / "archive").predict(x).variance();
    };
    const auto wanted = variance("any_batch.pt2", torch::kCPU);
    for (const auto* file : {"fixed.pt2", "fixed_one.pt2", "any_batch.scripted", "any_batch.traced"}) {
      EXPECT_TRUE(is_close(variance(file, torch::kCPU), wanted, 1e-4)) << file << ' ' << cell;
      EXPECT_TRUE(is_close(variance(file, second_device()), wanted, 1e-4)) << file << ' ' << cell;
    }
  }
}

Network fixture_network(const std::string& file) {
  return Network::load(std::filesystem::path(LAPLACE_FIXTURES) / file);
}

TEST(ModelFiles, ATraceWarnsAtASizeThatItWasNotMadeWith) {
  std::string heard;
  const auto fit = [&](std::int64_t length) {
    Laplace posterior(fixture_network("guarded.traced"),
                      {.execution = {.on_message = [&](const Message& message) { heard += message.text; }}});
    posterior.fit(torch::randn({5, length, 4}), torch::randint(3, {5}));
    return posterior;
  };
  const auto posterior = fit(6);
  (void)posterior.predict(torch::randn({2, 6, 4}));
  EXPECT_THAT(heard, testing::Not(testing::HasSubstr("trace")));
  (void)posterior.predict(torch::randn({2, 7, 4}));
  EXPECT_THAT(heard, testing::ContainsRegex(R"(trace.*\[6, 4\].*\[7, 4\])"));
  EXPECT_THAT(messages_of(fit(7)), testing::HasSubstr("TorchScript trace"));
}

TEST(ModelFiles, WarnAtASizeThatTheFileCannotVouchFor) {
  for (const auto& [file, length, words] : {std::tuple("around_trace.scripted", 8, "TorchScript trace"),
                                            std::tuple("any_length.pt2", 1, "axis 1 of 'input' has the size 1")}) {
    std::string heard;
    Laplace posterior(fixture_network(file),
                      {.weights = Weights::all(),
                       .execution = {.on_message = [&](const Message& message) { heard += message.text; }}});
    const auto x = torch::randn({5, 6, 4});
    posterior.fit(x, length == 1 ? torch::randint(3, {5, 6}) : torch::randint(3, {5}));
    EXPECT_THAT(heard, testing::Not(testing::HasSubstr(words)));
    (void)posterior.predict(torch::randn({2, length, 4}));
    EXPECT_THAT(heard, testing::HasSubstr(words));
  }
}

TEST(ModelFiles, WarnWhenAutocastOverridesARegionThatTheFileHasLost) {
  torch::manual_seed(0);
  for (const std::string form : {"pt2", "decomposed"}) {
    Laplace posterior(fixture_network("without_autocast." + form), {.execution = {.autocast = torch::kBFloat16}});
    posterior.fit(torch::randn({20, 4}), torch::randint(3, {20}));
    EXPECT_EQ(messages_of(posterior).find("autocast changes") != std::string::npos, form != "pt2") << form;
  }
}

TEST(ModelFiles, ALostCustomBackwardIsNamedWithItsParameters) {
  for (const auto* file : {"custom.pt2", "custom_strict.pt2"}) {
    Laplace posterior(fixture_network(file), {.weights = Weights::all()});
    posterior.fit(torch::randn({5, 4}), torch::randint(3, {5}));
    EXPECT_THAT(messages_of(posterior), testing::ContainsRegex("custom autograd function.*body.weight")) << file;
  }
}

TEST(ModelFiles, ARegionWithoutAutocastStaysInFloat32) {
  const Scratch scratch;
  torch::manual_seed(0);
  const auto x = torch::randn({20, 4});
  Laplace posterior(fixture_network("without_autocast.pt2"), {.weights = Weights::all(), .prior_precision = 1});
  posterior.fit(x, torch::randint(3, {20}));
  posterior.save(scratch / "archive");
  const auto wanted = posterior.predict(x).mean();
  auto loaded = load(scratch / "archive");
  for (auto* each : {&posterior, &loaded}) {
    each->set_execution({.autocast = torch::kBFloat16});
    EXPECT_TRUE(is_close(each->predict(x).mean(), wanted, 0.02));
    EXPECT_FALSE(is_close(each->predict(x).mean(), wanted, 1e-5));
  }
}

}  // namespace
}  // namespace laplace::test
