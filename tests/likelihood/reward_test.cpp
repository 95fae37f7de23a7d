#include <gtest/gtest.h>

#include <numbers>

#include "support/expect.h"
#include "support/reference.h"
#include "support/scratch.h"
#include "support/second_device.h"

namespace laplace::test {
namespace {

/// A network that scores items, and the same one as a binary classifier of the difference within a pair.
class Reward : public testing::Test {
 protected:
  Reward() {
    items.likelihood = Likelihood::reward;
    differences.likelihood = Likelihood::binary;
    differences.forward = [score = items.forward](const Tensors& in) {
      return score({in[0].select(1, 1)}) - score({in[0].select(1, 0)});
    };
    differences.x = {pairs};
    differences.y = preferred.to(torch::kDouble).unsqueeze(1);
  }

  [[nodiscard]] Laplace fit(Options options = {}) const {
    options.likelihood = Likelihood::reward;
    Laplace posterior(items.network(), options);
    posterior.fit(pairs, preferred);
    return posterior;
  }

  Case items = mlp(Likelihood::regression, 1);
  Case differences = items;
  Tensor pairs = torch::randn({12, 2, items.x[0].size(1)}, torch::kDouble);
  Tensor preferred = torch::randint(2, {12});
};

TEST_F(Reward, IsOneBinaryTermOnTheDifferenceOfTwoScores) {
  const Scratch scratch;
  for (const auto& weights : {Weights::last_layer(), Weights::all()}) {
    for (const auto& structure :
         {std::optional<Structure>(), std::optional(Structure::diag()), std::optional(Structure::gp(12))}) {
      for (const auto curvature : {Curvature::ggn, Curvature::ef}) {
        fit({.weights = weights, .structure = structure, .curvature = curvature, .execution = {.batch_size = 5}})
            .save(scratch / "archive");
        const auto posterior = load(scratch / "archive");
        EXPECT_TRUE(posterior.verify().passed);
        EXPECT_EQ(posterior.summary().structure, structure ? structure->name() : "full");
        Reference reference(differences, places_of(items, weights), curvature);
        reference.reduce(structure.value_or(Structure::full()));
        reference.adopt(posterior.summary());
        EXPECT_NEAR(posterior.log_marginal_likelihood(), reference.evidence(), 1e-8);

        const auto [scores, all] = linearise(items, items.x_test);
        const auto jacobian = all.index_select(2, reference.places).squeeze(1);
        const auto single = posterior.predict(items.x_test);
        EXPECT_TRUE(is_close(single.mean(), scores, 1e-12));
        EXPECT_TRUE(
            is_close(single.variance(), (jacobian.mm(reference.precision().inverse()) * jacobian).sum(1, true), 1e-8));

        const auto spread = (1 + std::numbers::pi / 8 * reference.covariance({pairs}).flatten()).sqrt();
        const auto second = (differences.forward({pairs}).flatten() / spread).sigmoid();
        const auto both = posterior.predict(pairs);
        EXPECT_TRUE(is_close(both.probs(), torch::stack({1 - second, second}, 1), 1e-8));
        EXPECT_TRUE(
            is_close(both.variance().select(1, 0), posterior.predict(pairs.select(1, 0)).variance().flatten(), 1e-9));
        EXPECT_NEAR(posterior.evaluate({pairs, preferred}).laplace.nll,
                    torch::binary_cross_entropy(second, preferred.to(torch::kDouble)).item<double>(), 1e-8);
      }
    }
  }
}

TEST_F(Reward, StreamsTunesUpdatesAndCrossesDevices) {
  auto posterior = fit({.weights = Weights::all(), .structure = Structure::kron()});
  const auto wanted = posterior.predict(pairs).probs();
  Tensors parts;
  posterior.predict(Data(pairs, preferred), [&](const Prediction& part) { parts.push_back(part.probs()); });
  EXPECT_TRUE(is_close(torch::cat(parts), wanted, 1e-12));

  items.net->to(second_device());
  Laplace halves(items.network(),
                 {.likelihood = Likelihood::reward, .weights = Weights::all(), .structure = Structure::kron()});
  halves.fit(pairs.slice(0, 0, 5), preferred.slice(0, 0, 5));
  halves.update({pairs.slice(0, 5), preferred.slice(0, 5)});
  EXPECT_TRUE(is_close(halves.predict(pairs).probs(), wanted, 1e-8));

  const Data held_out(pairs * 2, preferred);
  const auto before = posterior.evaluate(held_out).laplace.nll;
  posterior.tune(held_out);
  EXPECT_LT(posterior.evaluate(held_out).laplace.nll, before);
}

TEST_F(Reward, SaysWhatIsWrong) {
  Laplace posterior(items.network(), {.likelihood = Likelihood::reward});
  EXPECT_TRUE(
      fails_with(ErrorCode::invalid_data, {"[N, 2, ...]"}, [&] { posterior.fit(pairs.select(1, 0), preferred); }));
  EXPECT_TRUE(
      fails_with(ErrorCode::invalid_data, {"row 0", "0 to 1"}, [&] { posterior.fit(pairs, torch::full({12}, 2)); }));
  auto holed = pairs.clone();
  holed[7][1][0] = NAN;
  EXPECT_TRUE(fails_with(ErrorCode::invalid_data, {"row 7"}, [&] { posterior.fit(holed, preferred); }));
  EXPECT_TRUE(fails_with(ErrorCode::invalid_argument, {"one score"},
                         [&] { Laplace(mlp().network(), {.likelihood = Likelihood::reward}).fit(pairs, preferred); }));
  EXPECT_TRUE(
      fails_with(ErrorCode::invalid_argument, {"give pairs"}, [&] { (void)fit().predict(items.x_test).probs(); }));
}

}  // namespace
}  // namespace laplace::test
