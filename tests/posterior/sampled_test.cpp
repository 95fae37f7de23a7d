#include <gmock/gmock.h>

#include "support/expect.h"
#include "support/reference.h"
#include "support/scratch.h"

namespace laplace::test {
namespace {

using testing::HasSubstr;

Options sampled_options(std::int64_t count, Options options = {}) {
  options.weights = Weights::all();
  options.structure = count > 0 ? Structure::sampled(count) : Structure::full();
  return options;
}

double variance_error(const Case& c, const Laplace& found, const Laplace& wanted) {
  return (found.predict(c.x_test).variance() / wanted.predict(c.x_test).variance() - 1)
      .square()
      .mean()
      .sqrt()
      .item<double>();
}

TEST(Sampled, ConvergesToFullAsTheSamplesGrow) {
  for (const auto& c : {mlp(), mlp(Likelihood::regression), mlp(Likelihood::binary), named_case("le_net")}) {
    const Options fixed{
        .prior_precision = 0.3, .sigma_noise = c.likelihood == Likelihood::regression ? 0.2 : 1, .temperature = 1.5};
    const auto full = fitted_on(c, sampled_options(0, fixed));
    for (const std::int64_t count : {16, 128, 2048}) {
      SCOPED_TRACE(std::string(to_string(c.likelihood)) + " " + std::to_string(count));
      const auto sampled = fitted_on(c, sampled_options(count, fixed));
      EXPECT_LT(variance_error(c, sampled, full), 2 * std::sqrt(2.0 / static_cast<double>(count)));
      EXPECT_NEAR(sampled.log_marginal_likelihood(), full.log_marginal_likelihood(), count < 2048 ? 12 : 2.5);
      EXPECT_THAT(messages_of(sampled), testing::Not(HasSubstr("converged")));
    }
  }
}

TEST(Sampled, InFloat32ResolvesAWeakPriorOrSaysThatItCannot) {
  const Options weak{.prior_precision = 1e-3, .sigma_noise = 1e-3};
  for (const std::int64_t outputs : {1, 40}) {
    const auto wide = mlp(Likelihood::regression, outputs);
    auto narrow = mlp(Likelihood::regression, outputs);
    narrow.convert(torch::kFloat);
    const auto sampled = fitted_on(narrow, sampled_options(outputs == 1 ? 64 : 8, weak));
    const auto wanted = fitted_on(wide, sampled_options(0, weak));
    if (outputs == 1) {
      EXPECT_TRUE(is_close(sampled.predict(narrow.x_test).variance(),
                           fitted_on(wide, sampled_options(64, weak)).predict(wide.x_test).variance(), 0.02));
    }
    EXPECT_EQ(messages_of(sampled).find("condition number") != std::string::npos, outputs > 1);
    EXPECT_THAT(messages_of(fitted_on(narrow, sampled_options(0, weak))), HasSubstr("float32 rounding"));
    EXPECT_THAT(messages_of(wanted), testing::Not(HasSubstr("rounding")));
  }
}

TEST(Sampled, TakesEveryCurvatureWithARoot) {
  auto c = named_case("u_net");
  for (const auto curvature : {Curvature::ggn, Curvature::ef, Curvature::fisher_mc}) {
    SCOPED_TRACE(to_string(curvature));
    Options options{.weights = Weights::largest_magnitude(30),
                    .structure = Structure::full(),
                    .curvature = curvature,
                    .prior_precision = 0.01,
                    .sigma_noise = 1};
    const auto precision = precision_of(fitted_on(c, options));
    // Few samples take a WeightGraph, and many the factored Jacobian.
    for (const std::int64_t count : {3, 600}) {
      options.structure = Structure::sampled(count);
      const auto posterior = fitted_on(c, options);
      const auto draws = posterior.sample_weights(20'000) - posterior.weights();
      const auto mean_square = (draws.mm(precision) * draws).mean().item<double>();
      EXPECT_NEAR(mean_square, 1, 4 * std::sqrt(2.0 / static_cast<double>(30 * count))) << count;
    }
  }
}

TEST(Sampled, BothWaysToAProductAgreeOnEveryNetwork) {
  for (const auto& name : case_names()) {
    SCOPED_TRACE(name);
    const auto c = named_case(name);
    const auto posterior = fitted_on(c, {.weights = Weights::all(), .structure = Structure::diag()});
    EXPECT_TRUE(is_close(posterior.sample_outputs(c.x_test, 1)[0], posterior.sample_outputs(c.x_test, 200)[0], 1e-9));
  }
  // With 40 outputs, a rank of 3 takes a WeightGraph.
  for (const auto likelihood : {Likelihood::classification, Likelihood::binary}) {
    const auto c = mlp(likelihood, 40);
    for (const auto curvature : {Curvature::ggn, Curvature::fisher_mc}) {
      Options options{.weights = Weights::all(),
                      .structure = Structure::full(),
                      .curvature = curvature,
                      .prior_precision = 1,
                      .mc_samples = 40};
      Reference reference(c, places_of(c));
      reference.curvature = precision_of(fitted_on(c, options)) - torch::eye(reference.places.numel(), torch::kDouble);
      options.structure = Structure::lowrank(3);
      reference.reduce(*options.structure);
      EXPECT_TRUE(agrees(fitted_on(c, options), reference, 1e-6));
    }
  }
}

TEST(Sampled, TunesThePriorAndTheNoiseFromItsSamples) {
  const auto c = mlp(Likelihood::regression);
  for (const auto prior : {PriorKind::scalar, PriorKind::layerwise}) {
    const auto full = fitted_on(c, sampled_options(0, {.prior = prior}));
    auto sampled = fitted_on(c, sampled_options(2048, {.prior = prior}));
    EXPECT_NEAR(sampled.summary().sigma_noise / full.summary().sigma_noise, 1, 0.03);
    EXPECT_NEAR(sampled.summary().prior_precision / full.summary().prior_precision, 1, 0.1);
    EXPECT_NEAR(sampled.log_marginal_likelihood(), full.log_marginal_likelihood(), 1);
    EXPECT_LT(variance_error(c, sampled, full), 0.08);
    const auto before = sampled.predict(c.x_test).variance();
    sampled.tune({.prior = prior});
    EXPECT_TRUE(sampled.predict(c.x_test).variance().equal(before));
  }
}

TEST(Sampled, HoldsForOnePriorAndItsMultiples) {
  const Scratch scratch;
  const auto c = mlp(Likelihood::regression);
  fitted_on(c, sampled_options(64, {.prior_precision = 0.05, .sigma_noise = 0.5})).save(scratch / "archive");
  auto posterior = load(scratch / "archive");
  EXPECT_TRUE(posterior.verify().passed);
  const auto before = posterior.predict(c.x_test).variance();
  for (const auto& tuning :
       {Tuning{}, Tuning{.prior_precision = 0.051, .sigma_noise = 0.5}, Tuning{.prior = PriorKind::layerwise}}) {
    EXPECT_TRUE(
        fails_with(ErrorCode::invalid_argument, {"drawn under", "0.05", "fit again"}, [&] { posterior.tune(tuning); }));
  }
  EXPECT_TRUE(fails_with(ErrorCode::invalid_argument, {"drawn under"},
                         [&] { posterior.set_prior({.precision = torch::ones({1})}); }));
  EXPECT_TRUE(fails_with(ErrorCode::invalid_argument, {"no density"}, [&] { (void)posterior.penalty(); }));
  posterior.tune({.prior_precision = 0.2, .sigma_noise = 0.25});
  EXPECT_TRUE(is_close(posterior.predict(c.x_test).variance(), before / 4, 1e-12));
}

TEST(Sampled, IsCalibratedOnHeldOutData) {
  for (const auto likelihood : {Likelihood::regression, Likelihood::classification}) {
    const auto c = mlp(likelihood);
    auto posterior = fitted_on(c, sampled_options(32));
    const Data held_out(c.x[0].flip(1), c.y);
    const auto before = posterior.evaluate(held_out).laplace.nll;
    posterior.tune(held_out);
    EXPECT_LT(posterior.evaluate(held_out).laplace.nll, before);
    EXPECT_THAT(messages_of(posterior, Message::Level::note), HasSubstr("hold for one prior"));
  }
}

TEST(Sampled, DoesNotDependOnBatchesAndFollowsTheSeed) {
  const auto c = named_case("le_net");
  const auto wanted = fitted_on(c, sampled_options(8, {.prior_precision = 1}));
  EXPECT_LT(variance_error(c, fitted_on(c, sampled_options(8, {.prior_precision = 1, .execution = {.batch_size = 2}})),
                           wanted),
            1e-6);
  EXPECT_GT(variance_error(c, fitted_on(c, sampled_options(8, {.prior_precision = 1, .seed = 1})), wanted), 0.1);
}

TEST(Sampled, IsDifferentiableInItsInputs) {
  const auto c = mlp(Likelihood::regression, 12);
  const auto posterior = fitted_on(c, sampled_options(2));
  const auto x = c.x_test[0].clone().requires_grad_();
  const auto step = 1e-6 * torch::randn_like(x);
  posterior.predict(x, {.differentiable = true}).variance().sum().backward();
  EXPECT_TRUE(is_close((x.grad() * step).sum(),
                       (posterior.predict(x + step).variance() - posterior.predict(x - step).variance()).sum() / 2,
                       1e-5));
}

}  // namespace
}  // namespace laplace::test
