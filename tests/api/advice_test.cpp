// Cases in which tuning, a verdict or a default would mislead without a word.
#include <gmock/gmock.h>

#include "support/expect.h"
#include "support/zoo.h"

namespace laplace::test {
namespace {

using testing::HasSubstr;
using testing::Not;

/// A linear network, then `ending`.
Network linear_network(const Tensor& weight, const std::function<Tensor(const Tensor&)>& ending = std::identity()) {
  const auto net = std::make_shared<Parts>();
  auto head = net->add("head", torch::nn::Linear(weight.size(1), weight.size(0)));
  net->to(weight.scalar_type());
  head->weight.detach().copy_(weight);
  head->bias.detach().zero_();
  return {net, [=](const Tensors& in) mutable { return ending(head(in[0])); }};
}

/// Three classes at `distance` along the three axes, with unit noise. Their true logits are `distance` times the input.
struct Clusters {
  Clusters(double distance, std::int64_t rows)
      : y(torch::arange(rows) % 3), x(distance * torch::one_hot(y, 3) + torch::randn({rows, 3}, torch::kDouble)) {}

  Tensor y;
  Tensor x;
};

Tensor true_weight(double distance) {
  return distance * torch::eye(3, torch::kDouble);
}

TEST(HeldOutTuning, WithNoErrorsIsNoSurerThanTheNetworkAndSaysSo) {
  torch::manual_seed(0);
  const Clusters train(3.5, 200);
  const Clusters held_out(3.5, 100);
  const Clusters test(3.5, 5000);
  Laplace posterior(linear_network(true_weight(3.5)));
  posterior.fit(train.x, train.y);
  const auto right = held_out.x.argmax(1) == held_out.y;
  posterior.tune({held_out.x.index({right}), held_out.y.index({right})});
  EXPECT_THAT(messages_of(posterior), HasSubstr("cannot settle"));
  const auto scores = posterior.evaluate({test.x, test.y});
  EXPECT_LT(scores.laplace.nll, scores.network.nll + 0.005);
}

TEST(Defaults, WarnOfClassesThatLieFarApart) {
  for (const double distance : {1.5, 9.0}) {
    torch::manual_seed(0);
    const Clusters train(distance, 200);
    Laplace posterior(linear_network(true_weight(1.5)));
    posterior.fit(train.x, train.y);
    EXPECT_EQ(messages_of(posterior).find("--validation") != std::string::npos, distance > 2) << messages_of(posterior);
  }
}

TEST(Defaults, WarnOfAnOffsetInTheLogitsAndNameTheLinkThatIgnoresIt) {
  torch::manual_seed(0);
  const Clusters train(1.5, 60);
  Tensors centred;
  for (const double offset : {0.0, -70.0}) {
    Laplace posterior(linear_network(true_weight(1.5), [=](const Tensor& logits) { return logits + offset; }));
    posterior.fit(train.x, train.y);
    EXPECT_EQ(messages_of(posterior).find("--link centred") != std::string::npos, offset != 0);
    centred.push_back(posterior.predict(train.x, {.link = Link::centred}).probs());
  }
  EXPECT_TRUE(is_close(centred[1], centred[0], 1e-9));
}

TEST(Defaults, WarnOfABiasKeptApartFromInputsFarFromZero) {
  const auto warnings = [](double centre, const Structure& structure) {
    torch::manual_seed(0);
    const auto x = centre + torch::randn({100, 1}, torch::kDouble);
    Laplace posterior(linear_network(torch::ones({1, 1}, torch::kDouble)),
                      {.likelihood = Likelihood::regression, .structure = structure});
    posterior.fit(x, x + (0.1 * torch::randn_like(x)));
    return messages_of(posterior);
  };
  EXPECT_THAT(warnings(9, Structure::kron()), testing::ContainsRegex("head.weight.*bias.*full"));
  EXPECT_EQ(warnings(9, Structure::full()), "");
  EXPECT_EQ(warnings(0, Structure::kron()), "");
}

TEST(Defaults, WarnOfProbabilitiesMadeByHand) {
  torch::manual_seed(0);
  const Clusters train(1.5, 60);
  const auto warnings = [&](Likelihood likelihood, const std::function<Tensor(const Tensor&)>& ending) {
    Laplace posterior(linear_network(true_weight(1.5), ending), {.likelihood = likelihood});
    posterior.fit(train.x, likelihood == Likelihood::binary ? torch::one_hot(train.y, 3).to(torch::kDouble) : train.y);
    return messages_of(posterior);
  };
  const auto named = HasSubstr("as probabilities do");
  EXPECT_THAT(warnings(Likelihood::binary, [](const Tensor& f) { return (1 + (-f).exp()).reciprocal(); }), named);
  EXPECT_TRUE(fails_with(ErrorCode::unsupported_network, {"probabilities", "logits"}, [&] {
    warnings(Likelihood::classification, [](const Tensor& f) { return f.exp() / f.exp().sum(1, true); });
  }));
  EXPECT_THAT(warnings(Likelihood::binary, std::identity()), Not(named));
}

TEST(Rounding, EveryStructureWarnsWhereFloat32MovesItsVariances) {
  torch::manual_seed(0);
  // The inputs vary in two of their six directions, and the prior alone holds the others.
  const auto x = torch::randn({200, 2}).matmul(torch::randn({2, 6}));
  const auto weight = torch::randn({1, 6});
  const auto y = x.matmul(weight.t());
  for (const auto& structure :
       {Structure::full(), Structure::kron(), Structure::ekfac(), Structure::lowrank(7), Structure::gp(200)}) {
    for (const auto& [noise, is_hidden] : {std::pair(1e-3, false), {1e-3, true}, {1.0, true}}) {
      const auto fit = [&](torch::ScalarType dtype) {
        const auto ending = [&](const Tensor& f) { return is_hidden ? (f / 9).sinh() * 9 : f; };
        Laplace posterior(linear_network(weight.to(dtype), ending), {.likelihood = Likelihood::regression,
                                                                     .weights = Weights::all(),
                                                                     .structure = structure,
                                                                     .prior_precision = 1,
                                                                     .sigma_noise = noise});
        posterior.fit(x.to(dtype), y.to(dtype));
        return posterior;
      };
      const auto single = fit(torch::kFloat);
      const auto probe = torch::eye(6);
      const bool is_right =
          is_close(single.predict(probe).variance(), fit(torch::kDouble).predict(probe).variance(), 0.01);
      const bool warns = messages_of(single).find("float64") != std::string::npos;
      EXPECT_TRUE(noise == 1 ? is_right && !warns : is_right || warns) << structure.name() << ' ' << noise;
    }
  }
}

TEST(Evaluation, HasOneBaselineForEveryPosteriorAndNamesPoorCoverage) {
  torch::manual_seed(0);
  const auto x = torch::randn({400, 2}, torch::kDouble);
  const auto y = x.sum(1, true) + torch::randn({400, 1}, torch::kDouble);
  const auto scores = [&](Options options, double error_scale) {
    options.likelihood = Likelihood::regression;
    Laplace posterior(linear_network(torch::ones({1, 2}, torch::kDouble)), options);
    posterior.fit(x, y);
    return posterior.evaluate({x, x.sum(1, true) + (error_scale * (y - x.sum(1, true)))});
  };
  const auto tuned = scores({}, 1);
  EXPECT_NEAR(scores({.structure = Structure::diag(), .sigma_noise = 3}, 1).network.nll, tuned.network.nll, 1e-12);
  EXPECT_THAT(tuned.verdict, testing::AllOf(HasSubstr("on a par"), Not(HasSubstr("coverage"))));
  EXPECT_FALSE(tuned.posterior_is_worse);
  EXPECT_THAT(scores({.sigma_noise = 1.3}, 3).verdict, testing::ContainsRegex("better.*coverage is poor.*narrow"));
}

TEST(MutualInformation, LiesBetweenZeroAndTheEntropy) {
  torch::manual_seed(0);
  const Clusters train(1.5, 6);
  const auto far = 30 * torch::randn({200, 3}, torch::kDouble);
  Laplace posterior(linear_network(true_weight(5)), {.prior_precision = 0.1});
  posterior.fit(train.x, train.y);
  for (const auto link : {Link::probit, Link::centred, Link::mc, Link::bridge}) {
    const auto prediction = posterior.predict(far, {.link = link, .mutual_information = true});
    EXPECT_GE(prediction.mutual_information().min().item<double>(), 0) << to_string(link);
    EXPECT_LE((prediction.mutual_information() - prediction.entropy()).max().item<double>(), 0) << to_string(link);
  }
}

}  // namespace
}  // namespace laplace::test
