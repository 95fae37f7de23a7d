#include <gmock/gmock.h>

#include "support/expect.h"
#include "support/reference.h"
#include "support/scratch.h"

namespace laplace::test {
namespace {

using testing::HasSubstr;

Tensor dense_hessian(const Case& c, const Tensor& places) {
  const auto parameters = c.net->parameters();
  const auto flat_gradient = [&](const Tensor& value, bool again) {
    auto parts = torch::autograd::grad({value}, parameters, {}, /*retain_graph=*/true, again, /*allow_unused=*/true);
    for (std::size_t i = 0; i < parts.size(); ++i) {
      parts[i] = (parts[i].defined() ? parts[i] : torch::zeros_like(parameters[i])).flatten();
    }
    return torch::cat(parts).index({places});
  };
  Tensors rows;
  for (const auto& entry : flat_gradient(total_loss(c, as_terms(c, c.forward(c.x))), true).unbind()) {
    rows.push_back(flat_gradient(entry, false));
  }
  return torch::stack(rows);
}

Tensor without_negatives(const Tensor& matrix) {
  const auto [values, vectors] = torch::linalg_eigh(matrix);
  return (vectors * values.clamp_min(0)).mm(vectors.t());
}

TEST(Hessian, AgreesWithPlainAutogradAndReportsWhatIsNegative) {
  for (const auto& c : {mlp(), mlp(Likelihood::regression), mlp(Likelihood::binary), named_case("se_net")}) {
    for (const auto& weights : {Weights::all(), Weights::largest_magnitude(20)}) {
      for (const auto& structure : {Structure::full(), Structure::diag(), Structure::lowrank(4)}) {
        SCOPED_TRACE(std::string(to_string(c.likelihood)) + " " + std::string(structure.name()));
        const Scratch scratch;
        auto posterior = fitted_on(c, {.weights = weights,
                                       .structure = structure,
                                       .curvature = Curvature::hessian,
                                       .execution = {.batch_size = 4}});
        Reference reference(c, places_of(c, weights));
        reference.curvature = dense_hessian(c, reference.places);
        reference.reduce(structure);
        const auto negative = (torch::linalg_eigvalsh(reference.curvature) < -1e-9).sum().item<std::int64_t>();
        reference.curvature = without_negatives(reference.curvature);
        reference.adopt(posterior.summary());
        posterior.save(scratch / "archive");
        EXPECT_TRUE(agrees(load(scratch / "archive"), reference, 1e-6));
        EXPECT_EQ(messages_of(posterior).find(std::to_string(negative) + " of the Hessian's") != std::string::npos,
                  negative > 0);
        EXPECT_TRUE(negative > 0 || structure.name() != "full" || weights.count() > 0) << "the case should have some";
      }
    }
  }
}

TEST(Hessian, GoesThroughAttentionAndRecurrentLayers) {
  for (const auto* name : {"transformer", "cross_attention", "lstm"}) {
    SCOPED_TRACE(name);
    const auto c = named_case(name);
    const auto weights = Weights::largest_magnitude(12);
    const auto posterior = fitted_on(c, {.weights = weights,
                                         .structure = Structure::full(),
                                         .curvature = Curvature::hessian,
                                         .prior_precision = 1,
                                         .sigma_noise = 1});
    // By differences of the gradient, since LibTorch's own attention has no second derivative.
    const auto places = places_of(c, weights);
    const auto start = flat_weights(c);
    const auto gradient_at = [&](const Tensor& theta) {
      torch::nn::utils::vector_to_parameters(theta, c.net->parameters());
      const auto [output, jacobian] = linearise(c, c.x);
      return output_roots(c, output, Curvature::ef).bmm(jacobian).sum(0)[0].index({places});
    };
    const auto found = precision_of(posterior) - torch::eye(12, torch::kDouble);
    Tensors rows;
    for (const auto& place : places.unbind()) {
      const auto step = torch::zeros_like(start).index_fill_(0, place, 1e-5);
      rows.push_back((gradient_at(start + step) - gradient_at(start - step)) / 2e-5);
    }
    EXPECT_TRUE(is_close(found, without_negatives(torch::stack(rows)), 1e-5));
  }
}

TEST(Hessian, IsTheGaussNewtonMatrixInALastLayerAndHasNoFactorsElsewhere) {
  const auto c = mlp();
  EXPECT_TRUE(is_close(fitted_on(c, {.curvature = Curvature::hessian}).predict(c.x_test).variance(),
                       fitted_on(c, {}).predict(c.x_test).variance(), 1e-12));
  for (const auto& structure :
       {Structure::kron(), Structure::sampled(4), Structure::diag().with("head", Structure::full())}) {
    EXPECT_TRUE(fails_with(ErrorCode::invalid_argument, {"positive", "diag, full, lowrank"}, [&] {
      fitted_on(c, {.weights = Weights::all(), .structure = structure, .curvature = Curvature::hessian});
    }));
  }
}

/// Doubles its input, and hides its backward pass from autograd.
struct OnceDifferentiable : torch::autograd::Function<OnceDifferentiable> {
  static Tensor forward(torch::autograd::AutogradContext* /*context*/, const Tensor& x) { return 2 * x; }
  static Tensors backward(torch::autograd::AutogradContext* /*context*/, Tensors gradients) {
    return {2 * gradients[0].detach()};
  }
};

TEST(Hessian, RefusesABackwardPassThatCannotBeDifferentiatedAndSamplesGoAroundIt) {
  auto c = mlp(Likelihood::regression, 12);
  c.forward = [plain = c.forward](const Tensors& in) { return OnceDifferentiable::apply(plain(in)); };
  EXPECT_TRUE(fails_with(ErrorCode::unsupported_network, {"second derivative"}, [&] {
    fitted_on(c, {.weights = Weights::all(), .structure = Structure::full(), .curvature = Curvature::hessian});
  }));
  const auto posterior = fitted_on(c, {.weights = Weights::all()});
  const auto [mean, jacobian] = linearise(c, c.x_test);
  EXPECT_TRUE(is_close(posterior.sample_outputs(c.x_test, 1)[0],
                       mean + jacobian.matmul(posterior.sample_weights(1)[0] - posterior.weights()), 1e-9));
}

Tensor chosen_places(const Case& c, const Laplace& posterior) {
  return torch::isin(flat_weights(c), posterior.weights()).nonzero().view(-1);
}

TEST(Subnetworks, TheLargestVariancesAreThoseOfADiagonalFit) {
  for (const auto* name : {"le_net", "functional"}) {
    const auto c = named_case(name);
    const auto posterior = fitted_on(c, {.weights = Weights::largest_variance(20), .structure = Structure::full()});
    const auto order =
        std::get<1>(Reference(c, places_of(c)).curvature.diag().sort(/*stable=*/true, 0, /*descending=*/false));
    Reference reference(c, std::get<0>(order.slice(0, 0, 20).sort()));
    EXPECT_TRUE(chosen_places(c, posterior).equal(reference.places)) << name;
    reference.adopt(posterior.summary());
    EXPECT_TRUE(agrees(posterior, reference));
  }
}

TEST(Subnetworks, RandomWeightsFollowTheSeedAndThePatterns) {
  const auto c = mlp();
  const auto counts = torch::zeros_like(flat_weights(c));
  const auto fit = [&](const Weights& weights, std::uint64_t seed) {
    return fitted_on(c, {.weights = weights, .structure = Structure::full(), .seed = seed});
  };
  for (std::uint64_t seed = 0; seed < 30; ++seed) {
    counts.index_put_({chosen_places(c, fit(Weights::random(15), seed))}, torch::ones({}, torch::kDouble),
                      /*accumulate=*/true);
  }
  EXPECT_EQ(counts.sum().item<double>(), 30 * 15);
  EXPECT_GT(counts.min().item<double>(), 2);
  const auto posterior = fit(Weights::random(7, {"head"}), 1);
  Reference reference(c, chosen_places(c, posterior));
  EXPECT_TRUE(reference.places.equal(chosen_places(c, fit(Weights::random(7, {"head"}), 1))));
  EXPECT_EQ(torch::isin(reference.places, places_of(c, "head.")).sum().item<std::int64_t>(), 7);
  reference.adopt(posterior.summary());
  EXPECT_TRUE(agrees(posterior, reference));
  EXPECT_TRUE(fails_with(ErrorCode::invalid_argument, {"1000 weights"}, [&] { fit(Weights::random(1000), 0); }));
}

TEST(Gp, OnASubsetHasTheCurvatureOfThoseRowsAndSaysThatItStoresThem) {
  const auto c = mlp(Likelihood::regression);
  const Options options{
      .weights = Weights::all(), .structure = Structure::gp(4), .prior_precision = 1, .sigma_noise = 1};
  const auto posterior = fitted_on(c, options);
  EXPECT_THAT(messages_of(posterior), HasSubstr("stores training inputs"));
  EXPECT_EQ(posterior.summary().n_data, 9);

  // How much of each row's own curvature the posterior has.
  const auto jacobian = linearise(c, c.x).jacobian;
  const auto each = jacobian.mT().bmm(jacobian).flatten(1).t();
  const auto curvature = precision_of(posterior) - torch::eye(jacobian.size(2), torch::kDouble);
  const auto shares = torch::linalg_pinv(each).mv(curvature.flatten()).round();
  EXPECT_EQ(shares.square().sum().item<double>(), 4);
  Reference reference(c, places_of(c));
  reference.curvature = each.mv(shares).view_as(curvature);
  EXPECT_TRUE(agrees(posterior, reference));

  auto other = options;
  other.execution.batch_size = 2;
  EXPECT_TRUE(agrees(fitted_on(c, other), reference));
  other.seed = 1;
  EXPECT_FALSE(agrees(fitted_on(c, other), reference));
}

TEST(Gp, WithAllTheDataEqualsFullOnEveryNetwork) {
  for (const auto& name : case_names()) {
    SCOPED_TRACE(name);
    const Scratch scratch;
    const auto c = named_case(name);
    fitted_on(
        c, {.weights = Weights::all(), .structure = Structure::gp(1'000'000), .prior_precision = 1, .sigma_noise = 1})
        .save_posterior(scratch / "gp");
    const auto gp = load_posterior(scratch / "gp", c.network());
    const auto full = fitted_on(
        c, {.weights = Weights::all(), .structure = Structure::full(), .prior_precision = 1, .sigma_noise = 1});
    EXPECT_TRUE(is_close(gp.predict(c.x_test).variance(), full.predict(c.x_test).variance(), 1e-8));
    EXPECT_NEAR(gp.log_marginal_likelihood(), full.log_marginal_likelihood(), 1e-7);
  }
}

TEST(Groups, ShowInTheSummaryAndRefuseWhatCannotBe) {
  const auto c = mlp();
  const auto posterior = fitted_on(
      c, {.weights = Weights::all(),
          .structure = Structure::kron().with("head.bias", Structure::diag()).with("head.*", Structure::full())});
  EXPECT_EQ(posterior.summary().structure, "mixed");
  EXPECT_EQ(treatment_of(posterior, "head.weight"), "linear full");
  EXPECT_EQ(treatment_of(posterior, "head.bias"), "linear diag");
  EXPECT_EQ(posterior.summary().parameters.front().structure, "kron");
  const auto body = posterior.summary().parameters.front().name;
  for (const auto& [structure, words] : std::vector<std::pair<Structure, std::string>>{
           {Structure::kron().with("tail", Structure::full()), "no parameter matches 'tail'"},
           {Structure::kron().with(body, Structure::full()), "not among the chosen"},
           {Structure::kron().with("head", Structure::sampled(3)), "cannot be mixed"},
           {Structure::automatic().with("head", Structure::full()), "cannot be mixed"},
           {Structure::kron().with("head", Structure::lowrank(0)), "rank is 0"},
           {Structure("diag", 3), "takes no size"},
           {Structure("block"), "no structure 'block'"}}) {
    EXPECT_TRUE(
        fails_with(ErrorCode::invalid_argument, {words}, [&, own = structure] { fitted_on(c, {.structure = own}); }));
  }
}

TEST(Groups, AutoIsTheRichestMixThatFitsAndIsToldBeforeTheWork) {
  Case c;
  torch::manual_seed(0);
  auto wide = c.net->add("wide", torch::nn::Linear(150, 8));
  auto middle = c.net->add("middle", torch::nn::Linear(8, 20));
  auto head = c.net->add("head", torch::nn::Linear(20, 2));
  c.forward = [=](const Tensors& in) mutable { return head(middle(wide(in[0]).tanh()).tanh()); };
  c.complete({150});
  for (const auto& [memory, wanted] :
       std::vector<std::pair<std::int64_t, std::vector<std::string>>>{{200'000'000, {"full", "full", "full"}},
                                                                      {6'000'000, {"kron", "full", "full"}},
                                                                      {1'800'000, {"kron", "kron", "full"}},
                                                                      {500'000, {"diag", "kron", "full"}}}) {
    SCOPED_TRACE(memory);
    std::string told;
    const Execution execution{
        .memory = memory,
        .on_message = [&](const Message& message) { told += message.text; },
        .on_progress = [&](const Progress&) { EXPECT_THAT(told, HasSubstr("the auto structure is full")); }};
    const auto found =
        fitted_on(c, {.weights = Weights::all(), .structure = Structure::automatic(), .execution = execution});
    EXPECT_EQ(treatment_of(found, "wide.weight"), "linear " + wanted[0]);
    EXPECT_EQ(treatment_of(found, "middle.bias"), "linear " + wanted[1]);
    EXPECT_EQ(treatment_of(found, "head.weight"), "linear " + wanted[2]);
    const auto same = wanted[1] == "full"
                          ? Structure::full().with("wide", Structure(wanted[0]))
                          : Structure::kron().with("wide", Structure(wanted[0])).with("head", Structure::full());
    EXPECT_TRUE(
        is_close(found.predict(c.x_test).variance(),
                 fitted_on(c, {.weights = Weights::all(), .structure = wanted[0] == "full" ? Structure::full() : same})
                     .predict(c.x_test)
                     .variance(),
                 1e-8));
  }
}

}  // namespace
}  // namespace laplace::test
