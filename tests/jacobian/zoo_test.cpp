#include <gmock/gmock.h>

#include "support/expect.h"
#include "support/reference.h"
#include "support/scratch.h"

namespace laplace::test {
namespace {

Laplace fit_case(const Case& c, const Weights& weights, const Structure& structure,
                 Curvature curvature = Curvature::ggn) {
  Laplace posterior(c.network(), {.likelihood = c.likelihood,
                                  .weights = weights,
                                  .structure = structure,
                                  .curvature = curvature,
                                  .mc_samples = 400,
                                  .execution = {.batch_size = 4}});
  posterior.fit(c.x, c.y);
  return posterior;
}

class EveryNetwork : public testing::TestWithParam<std::string> {};

TEST_P(EveryNetwork, AgreesWithTheDenseReferenceLiveAndReloaded) {
  const Scratch scratch;
  const auto c = named_case(GetParam());
  const Reference exact(c, places_of(c));
  for (const auto& cell : plain_cells()) {
    const bool has_head = c.net->named_children().contains("head");
    const bool has_factors = cell.structure.name() == "kron" || cell.structure.name() == "ekfac";
    if (has_factors || (cell.weights.kind() == Weights::Kind::last_layer && !has_head)) {
      continue;
    }
    SCOPED_TRACE(cell.name);
    const auto posterior = fit_case(c, cell.weights, cell.structure);
    auto reference = exact;
    reference.places = places_of(c, cell.weights);
    reference.curvature = exact.curvature.index_select(0, reference.places).index_select(1, reference.places);
    reference.reduce(cell.structure);
    reference.adopt(posterior.summary());
    EXPECT_TRUE(agrees(posterior, reference, 1e-6));
    if (cell.structure.name() == "full") {
      posterior.save(scratch / "archive");
      EXPECT_TRUE(agrees(load(scratch / "archive"), reference, 1e-6));
    }
  }
}

TEST_P(EveryNetwork, KronPredictsWithItsOwnPrecisionAndIsExactOutsideItsLayers) {
  const auto c = named_case(GetParam());
  const auto posterior = fit_case(c, Weights::all(), Structure::kron());
  Reference reference(c, places_of(c));
  reference.adopt(posterior.summary());
  const auto precision = precision_of(posterior);
  for (const auto& parameter : posterior.summary().parameters) {
    if (parameter.structure == "diag") {
      const auto places = places_of(c, parameter.name);
      EXPECT_TRUE(is_close(precision.diag().index({places}), reference.precision().diag().index({places}), 1e-9))
          << parameter.name;
    }
  }
  reference.curvature =
      (precision - reference.prior * torch::eye(precision.size(0), torch::kDouble)) * reference.sigma * reference.sigma;
  EXPECT_TRUE(agrees(posterior, reference, 1e-7));
}

TEST_P(EveryNetwork, TakesTheEmpiricalFisherOfEachTerm) {
  const auto c = named_case(GetParam());
  const auto posterior = fit_case(c, Weights::all(), Structure::diag(), Curvature::ef);
  Reference reference(c, places_of(c), Curvature::ef);
  reference.reduce(Structure::diag());
  reference.adopt(posterior.summary());
  EXPECT_TRUE(agrees(posterior, reference));
}

INSTANTIATE_TEST_SUITE_P(Zoo, EveryNetwork, testing::ValuesIn(case_names()),
                         [](const auto& given) { return given.param; });

// Float32 has paths of its own for pooling and for large linear layers, which float64 checks.
TEST(Zoo, Float32AgreesWithFloat64OnALargerNetwork) {
  namespace nn = torch::nn;
  torch::manual_seed(0);
  nn::Sequential net(nn::Conv2d(1, 8, 3), nn::ReLU(), nn::MaxPool2d(2), nn::Flatten(), nn::Linear(240, 80), nn::Tanh(),
                     nn::Linear(80, 3));
  const auto x = (torch::rand({100, 1, 13, 14}) > 0.9).to(torch::kFloat);  // flat areas, so that maxima tie
  const auto y = torch::randint(3, {100});
  for (const auto& weights : {Weights::all(), Weights::last_layer(), Weights::matching({"4.*"})}) {
    std::vector<Prediction> found;
    for (const auto dtype : {torch::kFloat, torch::kDouble}) {
      net->to(dtype);
      Laplace posterior(net, {.weights = weights, .prior_precision = 1});
      posterior.fit(x, y);
      found.push_back(posterior.predict(x));
    }
    EXPECT_TRUE(is_close(found[0].mean(), net->forward(x.to(torch::kDouble)), 1e-5));
    EXPECT_TRUE(is_close(found[0].variance(), found[1].variance(), 1e-4));
  }
}

TEST(Zoo, EachLayerTakesItsPath) {
  const std::map<std::string, std::map<std::string, std::string>> wanted{
      {"dense_net",
       {{"first.0.weight", "elementwise diag"}, {"first.2.weight", "convolution kron"}, {"head.bias", "linear kron"}}},
      {"v_net",
       {{"down.0.weight", "convolution kron"},
        {"down.2.weight", "elementwise diag"},
        {"up.0.weight", "convolution diag"}}},
      {"transformer",
       {{"words.weight", "embedding diag"},
        {"places", "elementwise diag"},
        {"layer.self_attn.in_proj_weight", "linear kron"},
        {"layer.linear1.bias", "linear kron"},
        {"layer.norm1.weight", "elementwise diag"}}},
      {"cross_attention", {{"token", "elementwise diag"}, {"attention.in_proj_weight", "linear kron"}}},
      {"lstm", {{"layer.weight_hh_l0", "recurrent diag"}, {"head.weight", "linear kron"}}},
      {"stacked_recurrences", {{"lstm.weight_ih_l1", "recurrent diag"}, {"kinked.bias_hh_l0", "recurrent diag"}}},
      {"convolutions",
       {{"body.0.weight", "convolution kron"},
        {"body.2.weight", "convolution diag"},
        {"body.3.weight", "elementwise diag"},
        {"body.5.weight", "elementwise diag"},
        {"body.7.weight", "convolution diag"},
        {"body.8.weight", "convolution kron"},
        {"gain", "elementwise diag"}}},
      {"tied", {{"words.weight", "embedding+linear diag"}, {"coder", "linear diag"}, {"twice.weight", "linear kron"}}},
      {"functional",
       {{"gain", "elementwise diag"},
        {"left", "linear kron"},
        {"right", "linear kron"},
        {"bias", "linear kron"},
        {"power", "dense diag"}}}};
  for (const auto& [name, treatments] : wanted) {
    const auto posterior = fit_case(named_case(name), Weights::all(), Structure::kron());
    for (const auto& [parameter, treatment] : treatments) {
      EXPECT_EQ(treatment_of(posterior, parameter), treatment) << name << ' ' << parameter;
    }
  }
}

TEST(Zoo, NoRuleFallsBackOnAutogradUnseen) {
  for (const auto& name : case_names()) {
    for (const auto& parameter : fit_case(named_case(name), Weights::all(), Structure::diag()).summary().parameters) {
      EXPECT_EQ(parameter.path == "dense", parameter.name == "power") << name << ' ' << parameter.name;
    }
  }
}

TEST(Zoo, RecurrentLayersAndTablesOfPositionsTakeWholeBatches) {
  for (const auto* name : {"lstm", "gru", "stacked_recurrences", "cross_attention", "convolutions", "transformer"}) {
    auto c = named_case(name);
    std::int64_t runs = 0;
    c.forward = [&runs, forward = c.forward](const Tensors& in) {
      ++runs;
      return forward(in);
    };
    const auto posterior = fitted_on(c, {.weights = Weights::all()});
    (void)posterior.predict(c.x_test);
    runs = 0;
    (void)posterior.predict(c.x);
    EXPECT_LE(runs, 2) << name;
  }
}

TEST(Zoo, TheSampledFisherApproachesTheGgn) {
  for (const auto* name : {"transformer", "u_net", "functional"}) {
    const auto c = named_case(name);
    const auto posterior = fit_case(c, Weights::all(), Structure::full(), Curvature::fisher_mc);
    Reference reference(c, places_of(c));
    reference.adopt(posterior.summary());
    const auto prior = reference.prior * torch::eye(reference.places.numel());
    EXPECT_TRUE(is_close(precision_of(posterior) - prior, reference.precision() - prior, 0.1)) << name;
  }
}

TEST(Zoo, TheSampledFisherDependsOnTheSeedAndNotOnTheBatches) {
  const auto c = mlp();
  const auto variance = [&](std::uint64_t seed, std::int64_t batch) {
    Laplace posterior(c.network(), {.weights = Weights::all(),
                                    .curvature = Curvature::fisher_mc,
                                    .seed = seed,
                                    .execution = {.batch_size = batch}});
    posterior.fit(c.x, c.y);
    return posterior.predict(c.x_test).variance();
  };
  EXPECT_TRUE(is_close(variance(1, 2), variance(1, 9), 1e-9));
  EXPECT_FALSE(is_close(variance(1, 9), variance(2, 9), 1e-3));
}

TEST(Zoo, TheLastLayersKroneckerFactorsLeaveOutPadding) {
  const auto c = named_case("transformer");
  const auto [output, jacobian] = linearise(c, c.x);
  const auto features = jacobian.select(1, 0).index_select(1, places_of(c, "head.weight").slice(0, 0, 4));
  const auto a = features.index({c.y.flatten() != -100});
  const auto g = output_roots(c, output, Curvature::ggn).flatten(0, 1);
  const auto wanted = torch::block_diag({g.t().mm(g).kron(a.t().mm(a) / a.size(0)), g.t().mm(g)});
  for (const auto& weights : {Weights::last_layer(), Weights::all()}) {
    const auto posterior = fit_case(c, weights, Structure::kron());
    const auto found = precision_of(posterior).slice(0, -15).slice(1, -15);
    EXPECT_TRUE(is_close(found - posterior.summary().prior_precision * torch::eye(15, torch::kDouble), wanted, 1e-9));
  }
}

TEST(Zoo, ALiveNetworkTakesOtherSizesAndItsRecordingSaysThatItDoesNot) {
  const Scratch scratch;
  auto c = named_case("u_net");
  const auto posterior = fit_case(c, Weights::all(), Structure::full());
  Reference reference(c, places_of(c));
  reference.adopt(posterior.summary());
  c.x_test = {torch::randn({2, 1, 4, 2}, torch::kDouble)};
  EXPECT_TRUE(agrees(posterior, reference));
  posterior.save(scratch / "archive");
  EXPECT_TRUE(fails_with(ErrorCode::invalid_data, {"[1, 4, 2]", "[1, 2, 4]"},
                         [&] { (void)load(scratch / "archive").predict(c.x_test); }));
}

}  // namespace
}  // namespace laplace::test
