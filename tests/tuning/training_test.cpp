#include <gtest/gtest.h>
#include <torch/optim.h>

#include "support/expect.h"
#include "support/reference.h"

namespace laplace::test {
namespace {

TEST(Training, SettlesOnTheEvidencesPriorAndEndsAtTheBestEpoch) {
  auto c = mlp(Likelihood::regression, 1);
  c.x = {torch::randn({100, c.x[0].size(1)}, torch::kDouble)};
  c.y = c.x[0].slice(1, 0, 1).sin() + 0.1 * torch::randn({100, 1}, torch::kDouble);
  torch::optim::Adam optimiser(c.net->parameters(), 0.02);
  Laplace posterior(c.network(),
                    {.likelihood = c.likelihood, .weights = Weights::all(), .structure = Structure::full()});
  std::map<std::int64_t, Tensor> weights_after;
  Tensor last_precisions;
  const auto run_epoch = [&](const Epoch& epoch) {
    for (int step = 0; step < 25; ++step) {
      optimiser.zero_grad();
      (total_loss(c, c.forward(c.x)) / std::pow(epoch.sigma_noise, 2) + epoch.prior()).backward();
      optimiser.step();
    }
    if (epoch.number <= 2) {
      EXPECT_TRUE(is_close(epoch.prior(), flat_weights(c).square().sum() / 2, 1e-12));
    }
    if (epoch.number == 20) {
      const auto first = c.net->parameters().front();
      last_precisions = torch::autograd::grad({epoch.prior()}, {first})[0] / first;
      c.net->parameters().back().data().add_(5);  // the last epoch goes wrong
    }
    weights_after[epoch.number] = flat_weights(c);
  };
  const auto trained = posterior.train({c.x, c.y}, run_epoch, {.epochs = 20, .burn_in = 2, .every = 2});

  EXPECT_EQ(trained.log_evidence.size(), 10);
  const auto best = std::ranges::max_element(trained.log_evidence, {}, [](const auto& entry) { return entry.second; });
  EXPECT_EQ(trained.best_epoch, best->first);
  EXPECT_LT(trained.best_epoch, 20);
  EXPECT_GT(best->second, trained.log_evidence.at(2) + 10);
  EXPECT_TRUE(flat_weights(c).equal(weights_after[trained.best_epoch]));

  const auto summary = posterior.summary();
  EXPECT_NEAR(summary.sigma_noise, 0.1, 0.03);
  EXPECT_NEAR(std::log(last_precisions.mean().item<double>() / summary.parameters[0].prior_precision.value_or(0)), 0,
              0.7);
  Reference reference(c, places_of(c));
  reference.adopt(summary);
  Tensors priors;
  for (const auto& parameter : summary.parameters) {
    priors.push_back(torch::full({parameter.chosen}, parameter.prior_precision.value_or(0), torch::kDouble));
  }
  reference.prior = torch::cat(priors);
  EXPECT_TRUE(agrees(posterior, reference, 1e-6));
}

TEST(Training, RefusesWhatItCannotDoBeforeAnyEpoch) {
  const auto c = mlp();
  const auto never = [](const Epoch&) { FAIL(); };
  EXPECT_TRUE(fails_with(ErrorCode::invalid_argument, {"0 epochs"},
                         [&] { Laplace(c.network()).train({c.x, c.y}, never, {.epochs = 0}); }));
  EXPECT_TRUE(fails_with(ErrorCode::invalid_argument, {"no prior precision"},
                         [&] { Laplace(c.network(), {.prior_precision = 1}).train({c.x, c.y}, never); }));
  EXPECT_TRUE(fails_with(ErrorCode::invalid_data, {"row"}, [&] { Laplace(c.network()).train({c.x, c.y + 3}, never); }));
}

}  // namespace
}  // namespace laplace::test
