#include <gmock/gmock.h>

#include "support/expect.h"
#include "support/reference.h"

namespace laplace::test {
namespace {

constexpr auto regression = Likelihood::regression;

TEST(Numbers, BayesianLinearRegressionHasItsClosedForm) {
  torch::manual_seed(0);
  const double prior = 3;
  const double noise = 0.4;
  const auto x = torch::randn({30, 4}, torch::kDouble);
  const auto y = x.sum(1, true) + noise * torch::randn({30, 1}, torch::kDouble);
  const auto covariance = (x.t().mm(x) / (noise * noise) + prior * torch::eye(4, torch::kDouble)).inverse();
  torch::nn::Linear net(torch::nn::LinearOptions(4, 1).bias(false));
  net->weight.set_data(covariance.mm(x.t()).mm(y).t() / (noise * noise));
  const auto marginal = x.mm(x.t()) / prior + noise * noise * torch::eye(30, torch::kDouble);
  const auto evidence = -(y.t().mm(marginal.inverse()).mm(y) + (2 * std::numbers::pi * marginal).logdet()) / 2;

  const auto test = torch::randn({5, 4}, torch::kDouble);
  const auto total = test.mm(covariance).mm(test.t()).diag().unsqueeze(1) + noise * noise;
  for (const auto& structure : {Structure::full(), Structure::kron(), Structure::lowrank(4)}) {
    Laplace posterior(
        net, {.likelihood = regression, .structure = structure, .prior_precision = prior, .sigma_noise = noise});
    posterior.fit(x, y);
    EXPECT_NEAR(posterior.log_marginal_likelihood(), evidence.item<double>(), 1e-9);
    const auto prediction = posterior.predict(test);
    EXPECT_TRUE(is_close(prediction.total_variance(), total, 1e-10));
    EXPECT_TRUE(is_close(prediction.interval(0.95).second, net(test) + 1.959963984540054 * total.sqrt(), 1e-10));
  }
}

TEST(Numbers, HugeIdenticalFeaturesGiveFiniteVariances) {
  torch::manual_seed(0);
  const auto x = (1e4 * torch::randn({200, 1})).repeat({1, 2});
  for (const auto& structure : {Structure::full(), Structure::kron(), Structure::lowrank(2)}) {
    Laplace posterior(torch::nn::Linear(2, 1),
                      {.likelihood = regression, .structure = structure, .prior_precision = 1e-4, .sigma_noise = 1});
    posterior.fit(x, torch::randn({200}));
    const auto variance = posterior.predict(x).variance();
    EXPECT_GE(variance.min().item<double>(), 0);
    // The leverages of a linear model sum to the number of directions that the data determine.
    EXPECT_NEAR(variance.sum().item<double>(), 2, 0.1) << structure.name();
  }
}

TEST(Numbers, TheLastLayerKeepsItsDigitsOverManyRowsInFloat32) {
  torch::manual_seed(0);
  const auto x = torch::randn({60'000, 6}).relu() * 10 + 30;
  const auto y = torch::randint(4, {60'000});
  torch::nn::Linear net(6, 4);
  net->weight.data().div_(30);
  for (const auto& structure : {Structure::kron(), Structure::full()}) {
    Tensors variances;
    for (const auto dtype : {torch::kFloat, torch::kDouble}) {
      net->to(dtype);
      Laplace posterior(net, {.structure = structure, .prior_precision = 0.01});
      posterior.fit(x, y);
      variances.push_back(posterior.predict(x.slice(0, 0, 20)).variance());
    }
    EXPECT_TRUE(is_close(variances[0], variances[1], 1e-4)) << structure.name();
  }
}

TEST(Numbers, ExtremePriorsGiveAFiniteEvidence) {
  torch::manual_seed(0);
  torch::nn::Sequential net(torch::nn::Linear(50, 96), torch::nn::Tanh(), torch::nn::Linear(96, 2));
  for (const auto& structure : {Structure::kron(), Structure::diag(), Structure::lowrank(2)}) {
    Laplace posterior(net, {.weights = Weights::all(), .structure = structure});
    posterior.fit(torch::randn({10, 50}), torch::randint(2, {10}));
    const auto best = posterior.log_marginal_likelihood();
    for (const auto prior : {1e-6, 1e6}) {
      posterior.tune({.prior_precision = prior});
      EXPECT_TRUE(std::isfinite(posterior.log_marginal_likelihood()));
      EXPECT_LT(posterior.log_marginal_likelihood(), best);
    }
  }
}

TEST(Numbers, HugeLogitsGiveNoNan) {
  for (const auto likelihood : {Likelihood::classification, Likelihood::binary}) {
    auto c = mlp(likelihood);
    c.net->named_parameters()["head.bias"].data().copy_(torch::tensor({200, -200, -900}));
    c.convert(torch::kFloat);
    for (const auto curvature : {Curvature::ggn, Curvature::ef, Curvature::fisher_mc}) {
      Laplace posterior(c.network(), {.likelihood = likelihood, .weights = Weights::all(), .curvature = curvature});
      posterior.fit(c.x, c.y);
      for (const auto link : {Link::probit, Link::pairwise, Link::mc, Link::bridge, Link::bridge_norm}) {
        if (likelihood == Likelihood::classification || link < Link::bridge) {
          const auto found = posterior.predict(c.x_test, {.link = link, .mutual_information = true});
          EXPECT_TRUE(std::isfinite(
              (found.probs().sum() + found.entropy().sum() + found.mutual_information().sum()).item<double>()));
          EXPECT_TRUE(std::isfinite(posterior.evaluate({c.x, c.y}, {}, {.link = link}).laplace.nll));
        }
      }
    }
  }
}

TEST(Numbers, TunedNoiseIsTheTrueOneForEachOutput) {
  auto c = mlp(regression, 2);
  c.x = {torch::randn({2000, 3}, torch::kDouble)};
  const auto clean = c.forward(c.x).detach();
  Laplace shared(c.network(), {.likelihood = regression});
  shared.fit(c.x, clean + 0.1 * torch::randn_like(clean));
  EXPECT_NEAR(shared.summary().sigma_noise, 0.1, 0.005);
  EXPECT_EQ(messages_of(shared), "");

  c.y = clean + torch::tensor({0.01, 0.2}) * torch::randn_like(clean);
  shared.fit(c.x, c.y);
  EXPECT_THAT(messages_of(shared), testing::HasSubstr("--noise per-output"));
  for (const auto curvature : {Curvature::ggn, Curvature::ef}) {
    Laplace own(
        c.network(),
        {.likelihood = regression, .structure = Structure::full(), .curvature = curvature, .noise = Noise::per_output});
    own.fit(c.x, c.y);
    const auto noise = torch::tensor(own.summary().sigma_noise_per_output, torch::kDouble);
    EXPECT_TRUE(is_close(noise / torch::tensor({0.01, 0.2}), torch::ones({2}), 0.05));
    const auto prediction = own.predict(c.x_test);
    EXPECT_TRUE(is_close(prediction.total_variance() - prediction.variance(), noise.square().expand({3, 2}), 1e-9));

    // In units of each output's noise it is an ordinary regression with σ = 1.
    auto scaled = c;
    scaled.forward = [&](const Tensors& in) { return c.forward(in) / noise; };
    Laplace plain(scaled.network(), {.likelihood = regression,
                                     .structure = Structure::full(),
                                     .curvature = curvature,
                                     .prior_precision = own.summary().prior_precision,
                                     .sigma_noise = 1});
    plain.fit(c.x, c.y / noise);
    EXPECT_TRUE(is_close(prediction.variance() / noise.square(), plain.predict(c.x_test).variance(), 1e-8));
    EXPECT_NEAR(own.log_marginal_likelihood(),
                plain.log_marginal_likelihood() - (2000 * noise.log().sum().item<double>()), 1e-6);
  }
}

TEST(Numbers, ATunedValueAtTheEdgeGetsAWarning) {
  const auto c = mlp(regression);
  for (const auto& parameter : c.net->named_children()["head"]->parameters()) {
    parameter.data().zero_();
  }
  Laplace posterior(c.network(), {.likelihood = regression});
  posterior.fit(c.x, c.y);
  EXPECT_THAT(messages_of(posterior), testing::ContainsRegex("prior precision .* edge .* give"));
  posterior.tune({.prior_precision = 1});
  EXPECT_THAT(messages_of(posterior), testing::Not(testing::HasSubstr("edge")));
}

TEST(Numbers, NearUniformPredictionsFromAnAccurateNetworkGetAWarning) {
  const auto c = mlp();
  c.net->named_parameters()["head.weight"].data().mul_(10);
  Laplace posterior(c.network(), {.weights = Weights::all(), .prior_precision = 1e-5});
  posterior.fit(c.x, c.forward(c.x).argmax(1));
  EXPECT_THAT(messages_of(posterior), testing::ContainsRegex("near uniform.*held-out"));
  posterior.tune({.prior_precision = 100});
  EXPECT_EQ(messages_of(posterior), "");
}

TEST(Numbers, AStructureThatCannotFitIsRefusedWithThoseThatCan) {
  Laplace posterior(torch::nn::Linear(1000, 1000), {.structure = Structure::full()});
  EXPECT_TRUE(fails_with(ErrorCode::too_large, {"1001000 weights", "TiB", "kron", "diag"},
                         [&] { posterior.fit(torch::ones({4, 1000}), torch::ones({4})); }));
}

TEST(Numbers, AJobOfDaysIsAnnouncedBeforeItStarts) {
  namespace nn = torch::nn;
  nn::Sequential net(nn::Conv2d(nn::Conv2dOptions(1, 8, 3).padding(1)),
                     nn::Conv2d(nn::Conv2dOptions(8, 4, 3).padding(1)));
  std::string said;
  Laplace posterior(net, {.weights = Weights::all(),
                          .execution = {.on_message = [&](const Message& message) { said += message.text; },
                                        .cancelled = [] { return true; }}});
  const auto x = torch::rand({1, 1, 128, 128}).expand({1000, -1, -1, -1});
  EXPECT_TRUE(fails_with(ErrorCode::cancelled, {"0 rows"},
                         [&] { posterior.fit(x, torch::zeros_like(x[0][0]).expand({1000, -1, -1})); }));
  EXPECT_THAT(said, testing::ContainsRegex("49152 backward passes.*(days|hours).*--fast.*fisher-mc"));
}

TEST(Numbers, OptionsOutOfRangeAreRefused) {
  const auto network = mlp().network();
  for (const auto& [options, word] : std::vector<std::pair<Options, std::string>>{
           {{.prior_precision = 0}, "prior precision"},
           {{.prior_precision = std::nan("")}, "nan"},
           {{.sigma_noise = 0.5}, "noise"},
           {{.temperature = -1}, "temperature"},
           {{.structure = Structure::lowrank(0)}, "rank"},
           {{.likelihood = Likelihood::binary, .link = Link::bridge}, "bridge"},
           {{.prior_precision = 1, .prior = PriorKind::layerwise}, "layerwise"},
           {{.noise = Noise::per_output}, "regression"},
           {{.execution = {.autocast = torch::kDouble}}, "float64"}}) {
    EXPECT_TRUE(fails_with(ErrorCode::invalid_argument, {word}, [&, given = options] { Laplace(network, given); }));
  }
}

}  // namespace
}  // namespace laplace::test
