// What a fast prediction approximates, each against the dense Jacobian and the posterior's own precision.
#include <gmock/gmock.h>

#include "predictive/links.h"
#include "predictive/shortlist.h"
#include "support/expect.h"
#include "support/reference.h"

namespace laplace::test {
namespace {

/// The variances [terms, C] that the parameters with this prefix give to the test outputs, under a blockwise posterior.
Tensor share_of(const Case& c, const Laplace& posterior, const std::string& prefix) {
  const auto places = places_of(c, prefix);
  const auto jacobian = linearise(c, c.x_test).jacobian.index_select(2, places);
  const auto precision = precision_of(posterior).index_select(0, places).index_select(1, places);
  return (jacobian.matmul(precision.inverse()) * jacobian).sum(2);
}

double median_error_of_deviations(const Tensor& variance, const Tensor& wanted) {
  return ((variance / wanted).sqrt() - 1).abs().median().item<double>();
}

TEST(FastPredict, TheLikeliestClassIsExactAndLendsItsVarianceToTheOthers) {
  for (const auto* name : {"dense_net", "se_net", "transformer", "recurrent_cells"}) {
    const auto c = named_case(name);
    const auto posterior = fitted_on(c, {.weights = Weights::all(), .fast = true});
    const auto head = share_of(c, posterior, "head.");
    const auto all = share_of(c, posterior, "");
    const auto found = posterior.predict(c.x_test);
    const auto leading = as_terms(c, found.mean()).argmax(1, /*keepdim=*/true);
    EXPECT_TRUE(is_close(as_terms(c, found.mean()), linearise(c, c.x_test).output, 1e-12)) << name;
    EXPECT_TRUE(is_close(as_terms(c, found.variance()), head + (all - head).gather(1, leading), 1e-7)) << name;
    EXPECT_TRUE(is_close(as_terms(c, posterior.predict(c.x_test, {.fast = false}).variance()), all, 1e-7)) << name;
  }
}

TEST(FastPredict, TheLikeliestClassIsExactInEveryCellAndNetwork) {
  const auto expect_exact = [](const Case& c, const Options& options) {
    const auto posterior = fitted_on(c, options);
    const auto exact = posterior.predict(c.x_test);
    const auto leading = exact.mean().argmax(c.class_axis, /*keepdim=*/true);
    EXPECT_TRUE(is_close(posterior.predict(c.x_test, {.fast = true}).variance().gather(c.class_axis, leading),
                         exact.variance().gather(c.class_axis, leading), 1e-8));
  };
  for (const auto& cell : cells()) {
    SCOPED_TRACE(cell.name);
    expect_exact(named_case("dense_net"), {.weights = cell.weights, .structure = cell.structure});
  }
  for (const auto& name : case_names()) {  // none has more than eight terms, or a regression more than eight outputs
    SCOPED_TRACE(name);
    expect_exact(named_case(name), {.weights = Weights::all()});
  }
}

TEST(FastPredict, DrawsGiveEachPixelsVarianceWithNoBias) {
  auto c = pixel_network();
  const auto posterior = fitted_on(c, {.weights = Weights::all(), .fast = true});
  const auto exact = posterior.predict(c.x_test, {.covariance = true, .fast = false});
  auto variances = torch::zeros_like(exact.variance());
  auto covariances = torch::zeros_like(exact.covariance());
  double errors = 0;
  constexpr int seeds = 40;
  for (std::uint64_t seed = 0; seed < seeds; ++seed) {
    const auto variance = posterior.predict(c.x_test, {.seed = seed}).variance();
    errors += median_error_of_deviations(variance, exact.variance()) / seeds;
    variances += variance / seeds;
    covariances += posterior.predict(c.x_test, {.covariance = true, .seed = seed}).covariance() / seeds;
  }
  EXPECT_GT(errors, 0.01);
  EXPECT_LT(errors, 0.13);
  EXPECT_TRUE(is_close(variances, exact.variance(), 0.08));
  EXPECT_TRUE(is_close(covariances, exact.covariance(), 0.08));
}

TEST(FastPredict, FiniteDifferencesAgreeWithAutograd) {
  // Inputs far out saturate the tanh, and make the ReLU's kinks sharp.
  for (const auto scale : {1.0, 1e3}) {
    for (const auto& [dtype, tolerance] : {std::pair(torch::kDouble, 1e-4), std::pair(torch::kFloat, 0.03)}) {
      auto c = pixel_network();
      c.convert(dtype);
      const auto posterior = fitted_on(c, {.weights = Weights::all(), .prior_precision = 3, .fast = true});
      const auto x = c.x_test[0] * scale;
      const auto by_autograd = posterior.predict(x, {.differentiable = true}).variance();
      EXPECT_LT(median_error_of_deviations(posterior.predict(x).variance(), by_autograd), tolerance) << scale;
    }
  }
}

TEST(FastPredict, OutputsTooLargeForFiniteDifferencesTakeAutograd) {
  for (const auto& offsets : {torch::tensor({1e6, 1e6, 1e6}), torch::tensor({0.0, 0.0, 1e6})}) {
    auto c = pixel_network();
    const auto scales = torch::where(offsets > 0, 1.0, 100.0).view({3, 1, 1});
    c.likelihood = Likelihood::regression;
    c.forward = [=, forward = c.forward](const Tensors& in) { return forward(in) * scales + offsets.view({3, 1, 1}); };
    c.convert(torch::kFloat);
    c.y = c.forward(c.x).detach();
    const auto posterior =
        fitted_on(c, {.weights = Weights::all(), .prior_precision = 3, .sigma_noise = 1, .fast = true});
    EXPECT_TRUE(is_close(posterior.predict(c.x_test).variance().select(1, 2),
                         posterior.predict(c.x_test, {.differentiable = true}).variance().select(1, 2), 1e-4));
  }
}

TEST(FastPredict, DrawsThatDoNotFitInMemoryAreTheSameDraws) {
  auto c = wide_network();
  c.likelihood = Likelihood::regression;
  c.forward = [forward = c.forward](const Tensors& in) { return forward(in).repeat({1, 4}).cumsum(1).tanh(); };
  c.y = torch::zeros({9, 12});
  Tensors variances;
  for (const std::int64_t memory : {0, 400'000}) {
    auto posterior = fitted_on(c, {.weights = Weights::all(), .prior_precision = 1, .sigma_noise = 1, .fast = true});
    posterior.set_execution({.memory = memory});
    variances.push_back(posterior.predict(c.x_test).variance());
  }
  EXPECT_TRUE(is_close(variances[1], variances[0], 1e-6));
}

TEST(FastPredict, KeptDrawsFollowTheTuning) {
  const auto c = pixel_network();
  auto posterior = fitted_on(c, {.weights = Weights::all(), .prior_precision = 1, .fast = true});
  const auto stronger = fitted_on(c, {.weights = Weights::all(), .prior_precision = 50, .fast = true});
  const std::vector<PredictOptions> ways{{}, {.weight_samples = 5}, {.seed = 1, .weight_samples = 5}};
  for (const auto& options : ways) {
    (void)posterior.predict(c.x_test, options);
  }
  posterior.tune({.prior_precision = 50});
  for (const auto& options : ways) {
    EXPECT_TRUE(is_close(posterior.predict(c.x_test, options).variance(),
                         stronger.predict(c.x_test, options).variance(), 1e-9));
  }
}

TEST(FastPredict, AShortlistKeepsTheLabelsProbability) {
  torch::manual_seed(0);
  for (const auto spread : {0.1, 2.0, 6.0}) {
    const auto logits = spread * torch::randn({2, 20, 30'000}, torch::kDouble);
    const auto labels = torch::cat({logits.slice(0, 0, 1).argmax(2), torch::randint(30'000, {1, 20}, torch::kLong)});
    const auto listed = logits.gather(2, detail::shortlist(logits, labels));
    ASSERT_LT(listed.size(2), 200);
    const auto found = (listed + detail::shortlist_log_counts(30'000)).log_softmax(2).select(2, 0);
    const auto wanted = logits.log_softmax(2).gather(2, labels.unsqueeze(2)).squeeze(2);
    EXPECT_LT((found - wanted).abs().max().item<double>(), 0.01) << spread;
  }
}

TEST(FastPredict, HeldOutTuningScoresAsTheExactOneDoes) {
  for (auto [c, weights] : {std::pair(named_case("se_net"), Weights::all()), std::pair(pixel_network(), Weights::all()),
                            std::pair(language_model(400, /*is_tied=*/false), Weights::last_layer())}) {
    // Labels from a flatter softmax, for which the network is overconfident.
    const torch::NoGradGuard no_graph;
    const auto x = c.x[0].repeat_interleave(20, 0);
    const auto logits = c.forward({x}).movedim(c.class_axis, -1);
    const Data held_out(
        x, (logits.flatten(0, -2) / 2).softmax(1).multinomial(1).view(logits.sizes().slice(0, logits.dim() - 1)));
    auto posterior = fitted_on(c, {.weights = weights, .fast = true});
    posterior.tune(held_out, {.fast = false});
    const auto wanted = posterior.evaluate(held_out, std::nullopt, {.fast = false}).laplace.nll;
    posterior.tune(held_out);
    const auto found = posterior.evaluate(held_out);
    EXPECT_NEAR(found.laplace.nll, wanted, 0.01 * wanted);
    EXPECT_LT(found.laplace.nll, found.network.nll);
  }
}

TEST(FastPredict, TheMutualInformationOfManyClassesIsNearThatOfSampledLogits) {
  torch::manual_seed(0);
  for (const auto scale : {0.05, 0.5}) {
    const auto variance = scale * (0.5 + torch::rand({12, 300}, torch::kDouble));
    const detail::LogitGaussian gaussian{.mean = 3 * torch::randn({12, 300}, torch::kDouble), .variance = variance};
    const auto probs = (gaussian.mean + variance.sqrt() * torch::randn({2000, 12, 300})).softmax(2);
    const auto entropy = [](const Tensor& p) { return -(p * p.log()).sum(-1); };
    const auto wanted = entropy(probs.mean(0)) - entropy(probs).mean(0);
    EXPECT_TRUE(is_close(detail::mutual_information(gaussian, {.count = 1000}).view(-1), wanted, 0.12)) << scale;
  }
}

/// With many rows and a weak prior, nearly all of a logit's variance is shared by the others, which a softmax ignores.
TEST(FastPredict, TheVarianceThatAllLogitsShareDoesNotReachTheSoftmax) {
  const auto all = Weights::all();
  for (auto [c, options, tolerance] :
       {std::tuple(mlp(Likelihood::classification, 2), Options{.weights = all}, 1e-6),
        std::tuple(mlp(), Options{.weights = all}, 0.4),
        std::tuple(mlp(), Options{.weights = all, .structure = Structure::full()}, 0.4),
        std::tuple(mlp(), Options{.weights = all, .structure = Structure::sampled(32)}, 0.4),
        std::tuple(mlp(Likelihood::classification, 40), Options{}, 0.4),
        std::tuple(mlp(Likelihood::classification, 40), Options{.structure = Structure::full()}, 0.4),
        std::tuple(pixel_network(), Options{.weights = all}, 0.1),
        std::tuple(pixel_network(33), Options{.weights = all}, 0.4)}) {
    options.prior_precision = 1;
    options.temperature = 0.01;
    c.x_test = {c.x[0].slice(0, 0, c.y.dim() > 1 ? 2 : 9)};
    const auto posterior = fitted_on(c, options);
    SCOPED_TRACE(std::to_string(posterior.summary().n_outputs) + " classes, " + posterior.summary().structure);
    // What the variance does to the probabilities, and the mutual information, averaged over the draws' seeds.
    const auto effects = [&](bool fast) {
      Tensors changes;
      Tensors informations;
      for (std::uint64_t seed = 0; seed < 20; ++seed) {
        const auto found = posterior.predict(
            c.x_test,
            {.link = Link::centred, .mc_samples = 200, .mutual_information = true, .seed = seed, .fast = fast});
        changes.push_back(found.probs() - found.mean().softmax(c.class_axis));
        informations.push_back(found.mutual_information());
      }
      return std::pair(torch::stack(changes).mean(0), torch::stack(informations).mean(0));
    };
    const auto exact = effects(false);
    const auto fast = effects(true);
    EXPECT_TRUE(is_close(fast.first, exact.first, tolerance));
    EXPECT_TRUE(is_close(fast.second, exact.second, std::max(tolerance, 0.05)));
  }
}

TEST(FastPredict, AVocabularysMutualInformationNeedsNoCovariance) {
  const auto c = language_model(50'000, /*is_tied=*/true);
  for (const auto prior : {1e-3, 1.0}) {
    const auto posterior = fitted_on(c, {.prior_precision = prior, .execution = {.memory = 1 << 28}, .fast = true});
    const auto found = posterior.predict(c.x_test, {.mutual_information = true, .top = 3});
    EXPECT_GT(found.mutual_information().min().item<double>(), 0);
    EXPECT_TRUE((found.mutual_information() <= found.entropy() + 1e-12).all().item<bool>()) << prior;
    EXPECT_TRUE(fails_with(ErrorCode::too_large, {"leave out --exact"},
                           [&] { (void)posterior.predict(c.x_test, {.mutual_information = true, .fast = false}); }));
  }
}

}  // namespace
}  // namespace laplace::test
