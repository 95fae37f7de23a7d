#include <gmock/gmock.h>

#include "support/expect.h"
#include "support/scratch.h"
#include "support/zoo.h"

namespace laplace::test {
namespace {

/// Rows whose labels are drawn from the network's logits times `sharpness`.
Batch labelled_rows(const Case& c, std::int64_t rows, double sharpness) {
  const auto x = 2 * torch::randn({rows, 3}, torch::kDouble);
  const auto logits = sharpness * c.forward({x}).detach();
  return {.inputs = x,
          .targets = c.likelihood == Likelihood::binary ? logits.sigmoid().bernoulli()
                                                        : logits.softmax(1).multinomial(1).squeeze(1)};
}

/// The NLL of these probabilities under the best exponent on a fine grid.
double sharpened_nll(const Case& c, const Tensor& probs, const Tensor& y) {
  const auto exponents = torch::logspace(-1.5, 2, 700, 10, torch::kDouble).view({-1, 1, 1});
  const auto losses = c.likelihood == Likelihood::binary
                          ? -torch::log_sigmoid(exponents * probs.logit() * (2 * y - 1))
                          : -(exponents * probs.log()).log_softmax(2) * torch::one_hot(y, 3);
  return losses.sum(2).mean(1).min().item<double>();
}

TEST(HeldOutTuning, ComesWithinOnePercentOfAFineGridForClassesAndKeepsTheVariance) {
  for (const auto& [likelihood, link] :
       {std::pair(Likelihood::classification, Link::probit), std::pair(Likelihood::classification, Link::pairwise),
        std::pair(Likelihood::binary, Link::probit)}) {
    const auto c = mlp(likelihood);
    const auto [x, y] = labelled_rows(c, 300, 3);
    Laplace posterior(c.network(), {.likelihood = likelihood, .weights = Weights::all(), .link = link});
    posterior.fit(c.x, c.y);
    const auto by_evidence = posterior.summary().prior_precision;
    double best = HUGE_VAL;
    for (int step = -16; step <= 28; ++step) {
      posterior.tune({.prior_precision = by_evidence * std::pow(10, step / 4.0)});
      best = std::min(best, sharpened_nll(c, posterior.predict(x).probs(), y));
    }
    posterior.tune({x, y});
    const auto tuned = posterior.evaluate({x, y}).laplace.nll;
    EXPECT_LT(tuned, 1.0101 * best);
    EXPECT_NEAR(tuned, sharpened_nll(c, posterior.predict(x).probs(), y), 1e-4 * tuned);
    EXPECT_GT(posterior.summary().exponent, 2);
    EXPECT_LT(posterior.summary().prior_precision, 100 * by_evidence);
  }
}

TEST(HeldOutTuning, FindsTheBestPointOfAFineGridInRegression) {
  for (const auto curvature : {Curvature::ggn, Curvature::ef}) {
    for (const auto& structure : {Structure::kron(), Structure::diag(), Structure::full(), Structure::lowrank(6)}) {
      const auto c = mlp(Likelihood::regression);
      Laplace posterior(
          c.network(),
          {.likelihood = c.likelihood, .weights = Weights::all(), .structure = structure, .curvature = curvature});
      posterior.fit(c.x, c.y);
      // Targets from a posterior with other hyperparameters, so that the optimum lies inside the range.
      posterior.tune({.prior_precision = 0.5, .sigma_noise = 0.7});
      const auto x = 2 * torch::randn({300, 3}, torch::kDouble);
      const auto truth = posterior.predict(x);
      const Data held_out(x, truth.mean() + truth.total_variance().sqrt() * torch::randn({300, 3}, torch::kDouble));

      for (const auto& given : {Tuning{}, Tuning{.prior_precision = 0.5}, Tuning{.sigma_noise = 0.7}}) {
        posterior.tune(held_out, given);
        const auto found = posterior.summary();
        const auto tuned = posterior.evaluate(held_out).laplace.nll;
        EXPECT_EQ(found.prior_precision, given.prior_precision.value_or(found.prior_precision));
        EXPECT_EQ(found.sigma_noise, given.sigma_noise.value_or(found.sigma_noise));
        for (const auto& [prior, noise] :
             {std::pair(0.9, 1.0), {1.1, 1.0}, {1.0, 0.97}, {1.0, 1.03}, {1.1, 1.03}, {0.1, 0.5}, {10.0, 2.0}}) {
          posterior.tune({.prior_precision = given.prior_precision.value_or(found.prior_precision * prior),
                          .sigma_noise = given.sigma_noise.value_or(found.sigma_noise * noise)});
          EXPECT_LE(tuned, posterior.evaluate(held_out).laplace.nll + 1e-5)
              << structure.name() << ' ' << prior << ' ' << noise;
        }
      }
    }
  }
}

TEST(HeldOutTuning, RunsTheNetworkOnceAndTheArchiveKeepsItsExponent) {
  const Scratch scratch;
  const auto c = mlp();
  const auto [x, y] = labelled_rows(c, 200, 3);
  std::int64_t rows_run = 0;
  Laplace posterior({c.net, [&](const Tensors& in) { return (rows_run += in[0].size(0), c.forward(in)); }});
  posterior.fit(c.x, c.y);
  rows_run = 0;
  posterior.tune({x, y});
  // Eight rows of the fit show that predictions are not near uniform. Their audit runs them again, and one alone.
  EXPECT_LE(rows_run, 200 + 8 + (8 + 1));

  posterior.save(scratch / "archive");
  auto loaded = load(scratch / "archive");
  const auto summary = loaded.summary();
  EXPECT_EQ(summary.tuned_by, "validation");
  const auto sharpened = loaded.predict(c.x_test).probs();
  loaded.tune({.prior_precision = summary.prior_precision});
  EXPECT_EQ(loaded.summary().exponent, 1);
  const auto powers = loaded.predict(c.x_test).probs().pow(summary.exponent);
  EXPECT_TRUE(is_close(sharpened, powers / powers.sum(1, true), 1e-12));
}

TEST(Tuning, KeepsTheKindOfPriorUnlessItIsToldAnother) {
  const auto c = mlp();
  auto posterior = fitted_on(c, {.weights = Weights::all(), .prior = PriorKind::layerwise});
  posterior.tune({c.x, c.y});
  EXPECT_EQ(posterior.summary().prior, "layerwise");
  posterior.update({c.x, c.y});
  EXPECT_EQ(posterior.summary().prior, "layerwise");
  posterior.tune({.prior = PriorKind::scalar});
  posterior.update({c.x, c.y});
  EXPECT_EQ(posterior.summary().prior, "scalar");
  posterior.tune({.prior = PriorKind::layerwise});
  posterior.tune({.prior_precision = 2});
  EXPECT_EQ(posterior.summary().prior, "scalar");
}

TEST(HeldOutTuning, WarnsAtTheEdgeAndRefusesWhatOutgrowsTheBudget) {
  const auto c = mlp(Likelihood::regression);
  Laplace posterior(c.network(), {.likelihood = c.likelihood});
  posterior.fit(c.x, c.y);
  const auto x = torch::randn({5000, 3}, torch::kDouble);
  const Data exact(x, c.forward({x}).detach());
  posterior.tune(exact, {.sigma_noise = 1});
  EXPECT_THAT(messages_of(posterior), testing::HasSubstr("edge of its range"));
  posterior.set_execution({.memory = 1 << 20});
  EXPECT_TRUE(fails_with(ErrorCode::too_large, {"held-out", "fewer rows"}, [&] { posterior.tune(exact); }));
}

TEST(Priors, ALayerwiseOneFollowsTheChosenParametersAndAWrongLengthIsExplained) {
  const auto c = named_case("cross_attention");
  Laplace posterior(c.network(), {.weights = Weights::matching({"attention.in_proj_*", "head.bias"})});
  posterior.fit(c.x, c.y);
  posterior.set_prior({.precision = torch::tensor({2.0, 3.0, 4.0})});
  std::vector<double> found;
  for (const auto& parameter : posterior.summary().parameters) {
    if (parameter.prior_precision) {
      found.push_back(*parameter.prior_precision);
    }
  }
  EXPECT_THAT(found, testing::ElementsAre(2, 3, 4));
  EXPECT_TRUE(fails_with(ErrorCode::invalid_argument, {"2 values", "3", "62"},
                         [&] { posterior.set_prior({.precision = torch::ones({2})}); }));
  EXPECT_TRUE(fails_with(ErrorCode::invalid_argument, {"entry 1", "-1"},
                         [&] { posterior.set_prior({.precision = torch::tensor({1, -1, 1})}); }));
}

}  // namespace
}  // namespace laplace::test
