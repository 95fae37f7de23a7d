#include <gmock/gmock.h>

#include "support/expect.h"
#include "support/reference.h"

namespace laplace::test {
namespace {

Laplace fit_all(const Case& c, double prior = 4) {
  Laplace posterior(c.network(), {.likelihood = c.likelihood, .weights = Weights::all(), .prior_precision = prior});
  posterior.fit(c.x, c.y);
  return posterior;
}

/// One term's probabilities by a link's formula, in plain arithmetic.
Tensor by_formula(Link link, const Tensor& mean, const Tensor& covariance) {
  const auto classes = mean.numel();
  const auto count = static_cast<double>(classes);
  const auto m = [&](std::int64_t i) { return mean[i].item<double>(); };
  const auto s = [&](std::int64_t i, std::int64_t j) { return covariance[i][j].item<double>(); };
  const auto shrunk = [](double value, double variance) {
    return value / std::sqrt(1 + (std::numbers::pi / 8 * variance));
  };
  auto weights = torch::zeros_like(mean);
  if (link == Link::bridge || link == Link::bridge_norm) {
    const auto sums = covariance.sum(1);
    auto centred = mean - sums * mean.sum() / sums.sum();
    auto variance = covariance.diag() - sums.square() / sums.sum();
    if (link == Link::bridge_norm) {
      const auto scale = variance.mean() / std::sqrt(count / 2);
      centred /= scale.sqrt();
      variance /= scale;
    }
    weights = (1 - (2 / count) + centred.exp() / (count * count) * (-centred).exp().sum()) / variance;
  }
  for (std::int64_t i = 0; i < classes && link <= Link::pairwise; ++i) {
    double others = 0;
    for (std::int64_t j = 0; j < classes; ++j) {
      others += std::exp(-shrunk(m(i) - m(j), s(i, i) + s(j, j) - (2 * s(i, j))));
    }
    weights[i] = link == Link::probit ? std::exp(shrunk(m(i), s(i, i))) : 1 / others;
  }
  return weights / weights.sum();
}

TEST(Links, FollowTheirFormulas) {
  const auto c = named_case("v_net");
  const auto posterior = fit_all(c);
  const auto moments = posterior.predict(c.x_test, {.covariance = true});
  for (const auto link : {Link::probit, Link::pairwise, Link::bridge, Link::bridge_norm}) {
    const auto probs = as_terms(c, posterior.predict(c.x_test, {.link = link}).probs());
    for (const auto term : {0, 5, 23}) {
      const auto wanted =
          by_formula(link, as_terms(c, moments.mean())[term], moments.covariance().flatten(0, -3)[term]);
      EXPECT_TRUE(is_close(probs[term], wanted, 1e-10)) << to_string(link);
    }
  }
}

TEST(Links, MonteCarloAndTheMutualInformationAgreeWithSampledFunctions) {
  for (const auto likelihood : {Likelihood::classification, Likelihood::binary}) {
    const auto c = mlp(likelihood);
    const auto posterior = fit_all(c, 1);
    const auto logits = posterior.sample_outputs(c.x_test, 100'000, 7);
    const bool binary = likelihood == Likelihood::binary;
    const auto probs = binary ? logits.sigmoid() : logits.softmax(2);
    const auto entropy = [&](const Tensor& p) {
      return binary ? torch::special_entr(p) + torch::special_entr(1 - p) : torch::special_entr(p).sum(-1);
    };
    const auto found =
        posterior.predict(c.x_test, {.link = Link::mc, .mc_samples = 100'000, .mutual_information = true});
    EXPECT_TRUE(is_close(found.probs(), probs.mean(0), 0.01));
    EXPECT_TRUE(is_close(found.mutual_information(), entropy(probs.mean(0)) - entropy(probs).mean(0), 0.02));
    EXPECT_TRUE(is_close(found.entropy(), entropy(found.probs()), 1e-12));
    EXPECT_TRUE(is_close(posterior.predict(c.x_test, {.link = Link::pairwise}).probs(), probs.mean(0), 0.05));
  }
}

TEST(Links, ASeedRepeatsTheDrawsWhereverTheRowIs) {
  const auto c = mlp();
  const auto posterior = fit_all(c);
  const auto probs = [&](const Tensor& x, std::uint64_t seed) {
    return posterior.predict(x, {.link = Link::mc, .seed = seed}).probs();
  };
  EXPECT_TRUE(is_close(probs(c.x[0].flip(0), 1).flip(0), probs(c.x[0], 1), 1e-7));
  EXPECT_FALSE(is_close(probs(c.x[0], 2), probs(c.x[0], 1), 1e-5));
  EXPECT_TRUE(is_close(posterior.sample_weights(5, 1).slice(0, 0, 2), posterior.sample_weights(2, 1), 1e-12));
}

TEST(Predictions, GiveTheClassAndItsConfidenceAndSayWhatTheyLack) {
  const auto c = named_case("v_net");
  const auto found = fit_all(c).predict(c.x_test);
  EXPECT_TRUE(found.predicted_class().equal(found.probs().argmax(1)));
  EXPECT_TRUE(is_close(found.confidence(), found.probs().amax(1), 0));
  EXPECT_TRUE(
      fails_with(ErrorCode::invalid_argument, {"PredictOptions::covariance"}, [&] { (void)found.covariance(); }));
  EXPECT_TRUE(fails_with(ErrorCode::invalid_argument, {"probs"}, [&] { (void)found.total_variance(); }));
}

TEST(Predictions, TheJointCovarianceIsInTheOrderOfTheMeanWhateverTheMemory) {
  const auto c = named_case("v_net");
  auto posterior = fit_all(c);
  const auto joint = posterior.joint_covariance(c.x_test);
  EXPECT_TRUE(is_close(joint.diag(), posterior.predict(c.x_test).variance().flatten(), 1e-10));
  posterior.set_execution({.memory = 200'000});
  EXPECT_TRUE(is_close(posterior.joint_covariance(c.x_test), joint, 1e-10));
}

TEST(Predictions, SampledWeightsGoThroughTheNetworkAndLeaveItAsItWas) {
  const auto c = named_case("functional");
  const auto posterior = fit_all(c);
  const auto trained = flat_weights(c);
  const auto outputs = posterior.sample_outputs(c.x_test, 3, 9, Through::network);
  EXPECT_TRUE(flat_weights(c).equal(trained));
  const auto sample = posterior.sample_weights(3, 9)[2];
  for (const auto& parameter : c.net->named_parameters()) {
    parameter.value().data().view(-1).copy_(sample.index({places_of(c, parameter.key())}));
  }
  EXPECT_TRUE(is_close(outputs[2], c.forward({c.x_test[0].clone()}), 1e-12));
}

TEST(Predictions, HaveGradientsWithRespectToTheInput) {
  for (const auto* name : {"convolutions", "cross_attention", "gru", "functional"}) {
    const auto c = named_case(name);
    for (const auto& cell : plain_cells()) {
      Laplace posterior(c.network(),
                        {.likelihood = c.likelihood, .weights = cell.weights, .structure = cell.structure});
      posterior.fit(c.x, c.y);
      const auto x = c.x_test[0].clone().requires_grad_();
      const auto direction = torch::randn_like(x);
      EXPECT_FALSE(posterior.predict(x).variance().requires_grad());
      const auto found = posterior.predict(x, {.differentiable = true});
      for (const auto field : {&Prediction::mean, &Prediction::variance}) {
        const auto at = [&](double step) { return (posterior.predict(x + step * direction).*field)().sum(); };
        const auto gradient = torch::autograd::grad({(found.*field)().sum()}, {x}, {}, /*retain_graph=*/true)[0];
        EXPECT_TRUE(is_close((gradient * direction).sum(), (at(1e-6) - at(-1e-6)) / 2e-6, 1e-5)) << name << ' ' << cell;
      }
    }
    EXPECT_FALSE(c.net->parameters().front().grad().defined());
  }
}

TEST(Evaluation, ScoresClassesByTheirDefinitions) {
  auto c = mlp();
  c.complete({4, 3});
  c.y[0][1] = -100;
  const auto posterior = fit_all(c);
  const auto unfamiliar = 5 * torch::randn({6, 4, 3}, torch::kDouble);
  const auto result = posterior.evaluate({c.x, c.y}, Data(unfamiliar, {}));
  const auto kept = c.y != -100;
  const auto labels = c.y.index({kept});
  const auto check = [&](const Scores& scores, const std::function<Tensor(const Tensor&)>& predict) {
    const auto probs = predict(c.x[0]).index({kept});
    const auto hits = (probs.argmax(1) == labels).to(torch::kDouble);
    double ece = 0;
    for (int bin = 0; bin < 15; ++bin) {
      const auto inside = (probs.amax(1) > bin / 15.0) & (probs.amax(1) <= (bin + 1) / 15.0);
      ece += std::abs(((hits - probs.amax(1)) * inside).mean().item<double>());
    }
    const auto doubt = [&](const Tensor& x) { return torch::special_entr(predict(x)).sum({1, 2}); };
    EXPECT_NEAR(scores.nll, torch::nll_loss(probs.log(), labels).item<double>(), 1e-12);
    EXPECT_NEAR(scores.accuracy.value_or(-1), hits.mean().item<double>(), 1e-12);
    EXPECT_NEAR(scores.ece.value_or(-1), ece, 1e-12);
    EXPECT_NEAR(scores.brier.value_or(-1), (probs - torch::one_hot(labels, 3)).square().sum(1).mean().item<double>(),
                1e-12);
    EXPECT_NEAR(scores.auroc.value_or(-1),
                (doubt(unfamiliar).unsqueeze(1) > doubt(c.x[0])).mean(torch::kDouble).item<double>(), 1e-12);
    EXPECT_NEAR(scores.error_by_coverage.y.back(), 1 - hits.mean().item<double>(), 1e-12);
  };
  check(result.network, [&](const Tensor& x) { return c.forward({x}).softmax(2); });
  check(result.laplace, [&](const Tensor& x) { return posterior.predict(x).probs(); });
  EXPECT_NEAR(result.evidence_by_prior.y[result.evidence_by_prior.y.size() / 2], posterior.log_marginal_likelihood(),
              1e-9);
}

TEST(Evaluation, ScoresARegressionAndSaysWhenThePosteriorIsWorse) {
  const auto c = mlp(Likelihood::regression);
  auto posterior = fit_all(c);
  posterior.tune({.prior_precision = 1e-3, .sigma_noise = 1});
  const auto x = torch::randn({200, 3}, torch::kDouble);
  const auto errors = torch::randn({200, 3}, torch::kDouble);
  const auto prediction = posterior.predict(x);
  const auto result = posterior.evaluate({x, prediction.mean() + errors}, Data(x, {}));
  const auto variance = prediction.total_variance();
  EXPECT_NEAR(result.laplace.nll,
              (errors.square() / variance + (2 * std::numbers::pi * variance).log()).sum().item<double>() / 400, 1e-10);
  EXPECT_NEAR(result.laplace.rmse.value_or(-1), errors.square().mean().sqrt().item<double>(), 1e-10);
  const auto training_error = (c.forward(c.x) - c.y).square().mean().sqrt();
  EXPECT_NEAR(result.network.coverage_95.value_or(-1),
              (errors.abs() < 1.959964 * training_error).mean(torch::kDouble).item<double>(), 1e-10);
  EXPECT_EQ(result.network.auroc, 0.5);
  EXPECT_TRUE(result.posterior_is_worse);
  EXPECT_THAT(result.verdict, testing::ContainsRegex("is worse.*too uncertain.*--validation"));
}

}  // namespace
}  // namespace laplace::test
