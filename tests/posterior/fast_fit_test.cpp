// What Options::fast approximates in a fit, each against the exact fit or against dense algebra.
#include <ATen/Parallel.h>
#include <gmock/gmock.h>

#include "posterior/blockwise/factors.h"
#include "support/expect.h"
#include "support/reference.h"
#include "support/scratch.h"

namespace laplace::test {
namespace {

using testing::Contains;
using testing::HasSubstr;

/// H, from a posterior with a scalar prior.
Tensor curvature_of(const Laplace& posterior) {
  const auto summary = posterior.summary();
  const auto precision = precision_of(posterior);
  return (precision - summary.prior_precision * torch::eye(precision.size(0), torch::kDouble)) *
         (summary.sigma_noise * summary.sigma_noise);
}

Case with_rows_repeated(Case c, std::int64_t times) {
  for (auto& input : c.x) {
    input = input.repeat_interleave(times, 0);
  }
  c.y = c.y.repeat_interleave(times, 0);
  return c;
}

TEST(FastFit, ApproachesTheExactCurvatureAsRowsRepeat) {
  for (const auto& once : {mlp(), mlp(Likelihood::regression), named_case("le_net"), named_case("transformer")}) {
    for (const auto& structure : {Structure::kron(), Structure::diag(), Structure::ekfac()}) {
      Options options{.weights = Weights::all(), .structure = structure, .prior_precision = 1};
      const auto error = [&](std::int64_t times) {
        const auto c = with_rows_repeated(once, times);
        options.fast = false;
        const auto exact = curvature_of(fitted_on(c, options));
        options.fast = true;
        return ((curvature_of(fitted_on(c, options)) - exact).norm() / exact.norm()).item<double>();
      };
      EXPECT_GT(error(1), 1e-3) << structure.name();
      EXPECT_LT(error(200), 0.08) << structure.name();
    }
  }
}

TEST(FastFit, LeavesTheCurvatureOfDenseStructuresExact) {
  const auto c = mlp(Likelihood::regression, 6);
  for (const auto& structure : {Structure::full(), Structure::lowrank(20), Structure::gp(5), Structure::sampled(4)}) {
    const auto variance = [&](bool fast) {
      const auto posterior = fitted_on(c, {.weights = Weights::all(), .structure = structure, .fast = fast});
      EXPECT_THAT(posterior.summary().approximations, testing::IsEmpty());
      return posterior.predict(c.x_test).variance();
    };
    EXPECT_TRUE(is_close(variance(true), variance(false), 1e-9)) << structure.name();
  }
  const Options automatic{.weights = Weights::all(), .structure = Structure::automatic(), .fast = true};
  EXPECT_EQ(fitted_on(c, automatic).summary().structure, "kron");
}

TEST(FastFit, AShareOfThePixelsGivesTheFactorsOfAll) {
  const auto exact = curvature_of(fitted_on(pixel_network(), {.weights = Weights::all(), .prior_precision = 1}));
  const auto c = with_rows_repeated(pixel_network(), 300);
  const auto fast = curvature_of(fitted_on(c, {.weights = Weights::all(), .prior_precision = 1, .fast = true})) / 300;
  for (const auto* name : {"body.0.weight", "body.0.bias", "body.2.weight", "body.4.weight", "head."}) {
    const auto places = places_of(c, name);
    const auto block = [&](const Tensor& all) { return all.index_select(0, places).index_select(1, places); };
    EXPECT_TRUE(is_close(block(fast), block(exact), name[0] == 'h' ? 1e-9 : 0.06)) << name;
  }
}

TEST(FastFit, EveryPositionHasTheSameChanceWhateverTheBatch) {
  const auto positions = detail::sampled_positions(100, 9, 1, 5, 0, 20'000);
  ASSERT_EQ(positions.size(1), 12);
  EXPECT_LT((positions.flatten().bincount() / 2400.0 - 1).abs().max().item<double>(), 0.08);
  EXPECT_TRUE(detail::sampled_positions(100, 9, 1, 5, 7, 3).equal(positions.slice(0, 7, 10)));
}

TEST(FastFit, DependsOnTheSeedAndNotOnBatchesOrThreads) {
  const Scratch scratch;
  const auto threads = at::get_num_threads();
  for (const auto& c : {pixel_network(), wide_network(), named_case("stacked_recurrences")}) {
    fitted_on(c, {}).save(scratch / "network");  // a stored network gives each thread batches of its own
    const auto variance = [&](std::uint64_t seed, std::int64_t batch, int workers) {
      at::set_num_threads(workers);
      Laplace posterior(Network::load(scratch / "network"), {.likelihood = c.likelihood,
                                                             .weights = Weights::all(),
                                                             .class_axis = c.class_axis,
                                                             .seed = seed,
                                                             .execution = {.batch_size = batch},
                                                             .fast = true});
      posterior.fit(c.x, c.y);
      return posterior.predict(c.x).variance();
    };
    const auto wanted = variance(1, 9, 1);
    EXPECT_TRUE(is_close(variance(1, 1, 1), wanted, 1e-6));
    EXPECT_TRUE(is_close(variance(1, 2, 3), wanted, 1e-6));
    EXPECT_FALSE(is_close(variance(2, 9, 1), wanted, 1e-3));
  }
  at::set_num_threads(threads);
}

TEST(FastFit, TruncationKeepsTheLeadingEigenpairsAndTheTrace) {
  torch::manual_seed(0);
  const auto basis = std::get<0>(at::linalg_qr(torch::randn({60, 60}, torch::kDouble)));
  const auto values = torch::cat({torch::linspace(0.01, 0.03, 50), torch::linspace(2, 11, 10)}).to(torch::kDouble);
  const auto pairs = detail::truncated_eigenpairs((basis * values).mm(basis.t()).tril(), 10, 0, torch::kDouble);
  const auto flattened = values.clone();
  flattened.slice(0, 0, 50).fill_(0.02);
  EXPECT_TRUE(is_close(pairs.values, flattened, 1e-4));
  EXPECT_TRUE(is_close(detail::factor_of(pairs.values, pairs.vectors), (basis * flattened).mm(basis.t()), 5e-3));
}

/// Holds the exact variances and the covariance against the posterior's own dense precision.
testing::AssertionResult predicts_with_its_precision(const Laplace& posterior, const Case& c, const Tensor& places) {
  const auto jacobian = linearise(c, c.x_test).jacobian.index_select(2, places);
  const auto wanted = jacobian.matmul(precision_of(posterior).inverse()).bmm(jacobian.mT());
  const auto variance = posterior.predict(c.x_test, {.fast = false}).variance();
  const auto result = is_close(as_terms(c, variance), wanted.diagonal(0, 1, 2), 1e-7);
  const auto covariance = posterior.predict(c.x_test, {.covariance = true, .fast = false}).covariance();
  return result ? is_close(covariance.flatten(0, -3), wanted, 1e-7) : result;
}

TEST(FastFit, TruncatedFactorsPredictAndSampleWithTheirOwnPrecision) {
  const Scratch scratch;
  auto c = wide_network();
  c.x = {torch::randn({600, 400}, torch::kDouble) * torch::logspace(0, -2, 400)};
  c.y = torch::randint(3, {600});
  const auto posterior = fitted_on(c, {.weights = Weights::all(), .prior_precision = 0.01, .fast = true});
  EXPECT_EQ(posterior.summary().structure_used, "kron (a truncated factor in 2 layers)");
  EXPECT_THAT(posterior.summary().approximations, Contains(HasSubstr("first.weight")));
  EXPECT_TRUE(predicts_with_its_precision(posterior, c, places_of(c)));
  posterior.save(scratch / "archive");
  EXPECT_TRUE(predicts_with_its_precision(load(scratch / "archive"), c, places_of(c)));
  EXPECT_TRUE(load(scratch / "archive").verify().passed);

  const auto precision = precision_of(posterior);
  const auto weights = posterior.weights();
  const auto occam =
      precision.logdet() - (static_cast<double>(weights.numel()) * std::log(0.01)) + 0.01 * weights.square().sum();
  EXPECT_NEAR(posterior.log_marginal_likelihood(), (-total_loss(c, c.forward(c.x)) - occam / 2).item<double>(), 1e-6);
  // Whitened draws have unit variance along every axis.
  const auto white = (posterior.sample_weights(2000) - weights).mm(at::linalg_cholesky(precision));
  EXPECT_LT((white.square().mean(0) - 1).abs().max().item<double>(), 0.16);
}

TEST(FastFit, AVocabularysFactorKeepsItsExactDiagonal) {
  const auto c = language_model(2100, /*is_tied=*/false);
  const auto posterior = fitted_on(c, {.prior_precision = 0.5, .fast = true});
  EXPECT_EQ(posterior.summary().structure_used, "kron (a diagonal factor in 1 layer)");
  EXPECT_EQ(posterior.summary().link, Link::centred);
  EXPECT_THAT(posterior.summary().approximations, testing::Not(Contains(testing::ContainsRegex("sampled|--exact"))));

  const torch::NoGradGuard no_graph;
  const auto solver = c.net->named_parameters()["head"].pinverse().t();
  const auto features = [&](const Tensors& x) { return c.forward(x).flatten(0, 1).mm(solver); };
  const auto probs = c.forward(c.x).flatten(0, 1).softmax(1);
  const auto a = features(c.x);
  const auto precisions =
      (probs * (1 - probs)).sum(0).view({-1, 1, 1}) * a.t().mm(a) / a.size(0) + 0.5 * torch::eye(2, torch::kDouble);
  const auto wanted = torch::einsum("ti,cij,tj->tc", {features(c.x_test), precisions.inverse(), features(c.x_test)});
  for (const bool fast : {true, false}) {
    EXPECT_TRUE(is_close(posterior.predict(c.x_test, {.fast = fast}).variance().flatten(0, 1), wanted, 1e-8));
  }
}

TEST(FastFit, AnExactFitKeepsADiagonalOnlyWhereAFactorCannotBeHeld) {
  const auto c = language_model(9000, /*is_tied=*/false);
  const auto posterior = fitted_on(c, {.prior_precision = 1, .execution = {.memory = 1 << 28}});
  EXPECT_FALSE(posterior.summary().fast);
  EXPECT_THAT(posterior.summary().approximations, testing::ElementsAre(HasSubstr("only its diagonal")));
  EXPECT_TRUE(is_close(posterior.predict(c.x_test).variance(),
                       fitted_on(c, {.prior_precision = 1, .fast = true}).predict(c.x_test).variance(), 1e-9));
  EXPECT_THAT(fitted_on(wide_network(), {.weights = Weights::all()}).summary().approximations, testing::IsEmpty());
}

TEST(FastFit, ATiedHeadIsFittedAsIfItHadAWeightOfItsOwn) {
  const Scratch scratch;
  const auto tied = language_model(7, /*is_tied=*/true);
  auto apart = language_model(7, /*is_tied=*/false);
  for (const auto& parameter : apart.net->named_parameters()) {
    parameter->detach().copy_(
        tied.net->named_parameters()[parameter.key() == "head" ? "words.weight" : parameter.key()]);
  }
  apart.x = tied.x;
  apart.y = tied.y;
  const auto wanted = fitted_on(apart, {});
  const auto posterior = fitted_on(tied, {.fast = true});
  posterior.save(scratch / "archive");
  EXPECT_THAT(posterior.summary().approximations, Contains(HasSubstr("'words.weight' is tied")));
  const auto loaded = load(scratch / "archive");
  for (const auto* found : {&posterior, &loaded}) {
    EXPECT_TRUE(is_close(found->predict(tied.x_test).variance(), wanted.predict(tied.x_test).variance(), 1e-8));
    EXPECT_TRUE(is_close(found->joint_covariance(tied.x_test), wanted.joint_covariance(tied.x_test), 1e-8));
    EXPECT_TRUE(is_close(found->sample_outputs(tied.x_test, 3, 1, Through::network),
                         wanted.sample_outputs(tied.x_test, 3, 1, Through::network), 1e-8));
  }
}

TEST(FastFit, WithoutItATiedHeadIsNamedWithTheRemedy) {
  const auto posterior = fitted_on(language_model(7, /*is_tied=*/true), {});
  EXPECT_THAT(messages_of(posterior), testing::ContainsRegex("'words.weight' is tied.*--fast"));
  EXPECT_EQ(posterior.summary().structure, "diag");
}

}  // namespace
}  // namespace laplace::test
