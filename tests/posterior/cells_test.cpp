#include <gtest/gtest.h>

#include <thread>

#include "support/expect.h"
#include "support/reference.h"
#include "support/scratch.h"

namespace laplace::test {
namespace {

/// A convolution, a norm, a layer that is called twice and a head, which shows its layers' calls to the reference.
class Layered {
 public:
  explicit Layered(Likelihood likelihood) {
    namespace nn = torch::nn;
    torch::manual_seed(2);
    c.likelihood = likelihood;
    auto conv = c.net->add("conv", nn::Conv2d(nn::Conv2dOptions(2, 3, 2).padding(1).stride(2)));
    auto norm = c.net->add("norm", nn::BatchNorm2d(3));
    auto twice = c.net->add("twice", nn::Linear(4, 4));
    auto head = c.net->add("head", nn::Linear(12, 3));
    c.forward = [=, this](const Tensors& in) mutable {
      const auto linear = [&](const std::string& name, nn::Linear& layer, const Tensor& x) {
        return seen(name, x, layer(x), -1);
      };
      const auto patches = calls_ ? torch::im2col(in[0], {2, 2}, {1, 1}, {1, 1}, {2, 2}).mT() : Tensor();
      const auto x = norm(seen("conv", patches, conv(in[0]), 1)).relu_().flatten(2);
      return linear("head", head, linear("twice", twice, linear("twice", twice, x).tanh()).flatten(1));
    };
    c.complete({2, 3, 3});
  }

  /// The exact diagonal, with each layer's blocks replaced by its Kronecker factors or, if they are
  /// `corrected`, by their eigenvectors with the exact curvature along each.
  Tensor kronecker(Curvature curvature, bool corrected) {
    const auto exact = Reference(c, places_of(c), curvature).curvature;
    auto result = exact.diag().diag();
    const auto eigenvectors = [](const Tensor& x) { return std::get<1>(torch::linalg_eigh(x.t().mm(x))).contiguous(); };
    const auto correct = [&](const Tensor& places, const Tensor& basis) {
      const auto along = basis.t().mm(exact.index({places.unsqueeze(1), places})).mm(basis).diag();
      result.index_put_({places.unsqueeze(1), places}, (basis * along).mm(basis.t()));
    };
    calls_.emplace();
    const auto output = c.forward(c.x);
    const auto layers = std::exchange(calls_, std::nullopt);
    for (const auto& [name, calls] : layers.value()) {
      Tensors inputs;
      Tensors cotangents;
      for (const auto& [input, layer_output, axis] : calls) {
        inputs.push_back(input.detach().flatten(0, -2));
        for (const auto& column : output_roots(c, output.detach(), curvature).unbind(1)) {
          const auto g = torch::autograd::grad({output}, {layer_output}, {column}, /*retain_graph=*/true)[0];
          cotangents.push_back(g.movedim(axis, -1).flatten(0, -2));
        }
      }
      const auto a = torch::cat(inputs);
      const auto g = torch::cat(cotangents);
      const auto weight = places_of(c, name + ".weight");
      const auto bias = places_of(c, name + ".bias");
      result.index_put_({weight.unsqueeze(1), weight}, g.t().mm(g).kron(a.t().mm(a) / a.size(0)));
      result.index_put_({bias.unsqueeze(1), bias}, g.t().mm(g));
      if (corrected) {
        correct(weight, eigenvectors(g).kron(eigenvectors(a)));
        correct(bias, eigenvectors(g));
      }
    }
    return result;
  }

  Reference reference(const Cell& cell, Curvature curvature = Curvature::ggn) {
    Reference result(c, places_of(c, cell.weights), curvature);
    const auto exact = result;
    result.curvature = reduced(exact, cell.structure, curvature);
    for (const auto& group : cell.structure.groups()) {
      const auto within =
          torch::isin(exact.places, places_of(c, group.pattern == "*.bias" ? "head.bias" : group.pattern))
              .nonzero()
              .view(-1);
      auto own = exact;
      own.places = exact.places.index({within});
      own.curvature = exact.curvature.index({within.unsqueeze(1), within});
      result.curvature.index_fill_(0, within, 0).index_fill_(1, within, 0);
      result.curvature.index_put_({within.unsqueeze(1), within},
                                  reduced(own, Structure(group.name, group.size), curvature));
    }
    return result;
  }

  Case c;

 private:
  Tensor reduced(Reference exact, const Structure& structure, Curvature curvature) {
    if (structure.name() == "kron" || structure.name() == "ekfac") {
      return kronecker(curvature, structure.name() == "ekfac").index({exact.places.unsqueeze(1), exact.places});
    }
    exact.reduce(structure);
    return exact.curvature;
  }

  Tensor seen(const std::string& name, const Tensor& input, const Tensor& output, std::int64_t axis) {
    if (calls_) {
      (*calls_)[name].emplace_back(input, output, axis);
    }
    return output;
  }

  std::optional<std::map<std::string, std::vector<std::tuple<Tensor, Tensor, std::int64_t>>>> calls_;
};

class EveryCell : public testing::TestWithParam<Cell> {
 protected:
  static Laplace fit(const Case& c, Options options = {}) {
    options.weights = GetParam().weights;
    options.structure = GetParam().structure;
    return fitted_on(c, options);
  }

  static double tolerance() { return GetParam().name.ends_with("lowrank") ? 1e-6 : 1e-9; }
};

TEST_P(EveryCell, AgreesWithTheDenseReference) {
  for (const auto likelihood : {Likelihood::classification, Likelihood::regression, Likelihood::binary}) {
    for (const auto curvature : {Curvature::ggn, Curvature::ef}) {
      SCOPED_TRACE(std::string(to_string(likelihood)) + " " + std::string(to_string(curvature)));
      Layered net(likelihood);
      const auto posterior = fit(net.c, {.curvature = curvature,
                                         .prior_precision = 0.7,
                                         .sigma_noise = likelihood == Likelihood::regression ? 0.6 : 1,
                                         .temperature = 1.3,
                                         .execution = {.batch_size = 4}});
      auto reference = net.reference(GetParam(), curvature);
      reference.prior.fill_(0.7);
      reference.sigma = likelihood == Likelihood::regression ? 0.6 : 1;
      reference.temperature = 1.3;
      EXPECT_TRUE(is_close(precision_of(posterior), reference.precision(), tolerance()));
      EXPECT_TRUE(agrees(posterior, reference, tolerance()));
    }
  }
}

TEST_P(EveryCell, AgreesInFloat32) {
  Layered net(Likelihood::classification);
  Layered narrow(Likelihood::classification);
  narrow.c.convert(torch::kFloat);
  const auto posterior = fit(narrow.c);
  auto reference = net.reference(GetParam());
  reference.adopt(posterior.summary());
  EXPECT_TRUE(agrees(posterior, reference, 1e-4));
}

TEST_P(EveryCell, DoesNotDependOnBatchesMemoryOrWorkers) {
  const Scratch scratch;
  const Layered net(Likelihood::classification);
  const auto& c = net.c;
  const auto original = fit(c);
  original.save(scratch / "archive");
  const auto wanted = original.predict(c.x).variance();
  for (const auto& execution : {Execution{.batch_size = 1}, Execution{.batch_size = 2},
                                Execution{.memory = GetParam().structure.name() == "gp" ? 4'000'000 : 400'000}}) {
    // A stored network keeps no state, so its batches run on several threads at once.
    Laplace other(Network::load(scratch / "archive"),
                  {.weights = GetParam().weights, .structure = GetParam().structure, .execution = execution});
    other.fit(c.x, c.y);
    EXPECT_TRUE(is_close(other.predict(c.x).variance(), wanted, 1e-5));
  }
}

TEST_P(EveryCell, PredictsFromFourThreadsAtOnce) {
  const Layered net(Likelihood::classification);
  const auto wanted = fit(net.c).predict(net.c.x).probs();
  net.c.net->train();
  const auto posterior = fit(net.c);
  std::array<Tensors, 4> found;
  {
    std::vector<std::jthread> threads;
    threads.reserve(found.size());
    for (auto& own : found) {
      threads.emplace_back([&] {
        for (int repeat = 0; repeat < 5; ++repeat) {
          own.push_back(posterior.predict(net.c.x).probs());
        }
      });
    }
  }
  for (const auto& own : found) {
    EXPECT_TRUE(is_close(torch::stack(own), wanted.expand({5, -1, -1}), 1e-12));
  }
  EXPECT_TRUE(net.c.net->is_training());
}

TEST_P(EveryCell, SamplesHaveTheStatedCovariance) {
  constexpr std::int64_t count = 20'000;
  Layered net(Likelihood::regression);
  const auto posterior = fit(net.c, {.prior_precision = 2, .sigma_noise = 0.5});
  auto reference = net.reference(GetParam());
  reference.adopt(posterior.summary());

  // Whitened by the reference, every entry of the second moment has a standard error of at most √(2 / count).
  const auto is_standard = [&](const Tensor& white) {
    const auto error = white.t().mm(white) / count - torch::eye(white.size(1), torch::kDouble);
    return error.abs().max().item<double>() < 5 * std::sqrt(2.0 / count);
  };
  const auto weights = posterior.sample_weights(count, 1);
  EXPECT_TRUE(is_standard((weights - posterior.weights()).mm(torch::linalg_cholesky(reference.precision()))));

  const auto [mean, all] = linearise(net.c, net.c.x_test);
  const auto jacobian = all.index_select(2, reference.places).flatten(0, 1);
  EXPECT_TRUE(is_close(posterior.joint_covariance(net.c.x_test),
                       jacobian.mm(reference.precision().inverse()).mm(jacobian.t()), tolerance()));
  EXPECT_TRUE(is_close(posterior.sample_outputs(net.c.x_test, 50, 1).flatten(1),
                       mean.flatten() + (weights.slice(0, 0, 50) - posterior.weights()).mm(jacobian.t()), 1e-9));
}

TEST_P(EveryCell, TunesToTheBestPointOfAFineGrid) {
  for (const auto curvature : {Curvature::ggn, Curvature::ef}) {
    Layered net(Likelihood::regression);
    const auto posterior = fit(net.c, {.curvature = curvature});
    auto reference = net.reference(GetParam(), curvature);
    const auto summary = posterior.summary();
    for (const auto prior : {0.01, 0.5, 0.998, 1.0, 1.002, 2.0, 100.0}) {
      for (const auto sigma : {0.1, 0.999, 1.0, 1.001, 10.0}) {
        reference.prior.fill_(summary.prior_precision * prior);
        reference.sigma = summary.sigma_noise * sigma;
        EXPECT_LE(reference.evidence(), summary.log_marginal_likelihood + (10 * tolerance())) << prior << ' ' << sigma;
      }
    }
  }
}

TEST_P(EveryCell, TunesEachLayersPrior) {
  Layered net(Likelihood::regression);
  const auto posterior = fit(net.c, {.prior = PriorKind::layerwise});
  auto reference = net.reference(GetParam());
  reference.adopt(posterior.summary());
  Tensors priors;
  for (const auto& parameter : posterior.summary().parameters) {
    if (parameter.chosen > 0) {
      priors.push_back(torch::full({parameter.chosen}, parameter.prior_precision.value_or(0), torch::kDouble));
    }
  }
  reference.prior = torch::cat(priors);
  EXPECT_TRUE(agrees(posterior, reference, 100 * tolerance()));
  const auto best = reference.evidence();
  for (auto& prior : priors) {
    for (const auto factor : {0.99, 1.01}) {
      reference.prior = torch::cat((prior *= factor, priors));
      EXPECT_LT(reference.evidence(), best);
      prior /= factor;
    }
  }
}

TEST_P(EveryCell, TakesAPriorMeanAndAPrecisionForEachWeight) {
  const Scratch scratch;
  Layered net(Likelihood::classification);
  auto posterior = fit(net.c);
  auto reference = net.reference(GetParam());
  reference.prior = torch::rand({reference.places.numel()}, torch::kDouble) + 0.1;
  reference.prior_mean = torch::randn_like(reference.prior);
  if (const auto name = GetParam().structure.name(); name == "kron" || name == "ekfac" || name == "gp") {
    EXPECT_TRUE(fails_with(ErrorCode::invalid_argument, {"each weight", "diag"},
                           [&] { posterior.set_prior({.precision = reference.prior}); }));
    reference.prior = reference.prior[0];
  }
  posterior.set_prior({.precision = reference.prior, .mean = reference.prior_mean});
  posterior.save(scratch / "archive");
  const auto loaded = load(scratch / "archive");
  EXPECT_TRUE(agrees(loaded, reference, tolerance()));
  EXPECT_TRUE(is_close(precision_of(loaded), reference.precision(), tolerance()));
  const auto peak = (reference.precision() / (2 * std::numbers::pi)).logdet() / 2;
  EXPECT_TRUE(is_close(loaded.log_density(loaded.weights()), peak, tolerance()));
}

TEST_P(EveryCell, EstimatesItsVariancesFromDrawsOfTheWeights) {
  const Layered net(Likelihood::classification);
  const auto posterior = fit(net.c, {.prior_precision = 2});
  const auto exact = posterior.predict(net.c.x_test, {.covariance = true});
  const auto moves = posterior.sample_outputs(net.c.x_test, 30, 5) - exact.mean();
  const auto few = posterior.predict(net.c.x_test, {.covariance = true, .seed = 5, .weight_samples = 30});
  EXPECT_TRUE(is_close(few.covariance(), moves.permute({1, 2, 0}).bmm(moves.transpose(0, 1)) / 30, 1e-9));
  EXPECT_TRUE(is_close(posterior.predict(net.c.x_test, {.weight_samples = 5000}).variance(), exact.variance(), 0.05));
}

TEST_P(EveryCell, IsAPenaltyOnTheWeightsAsTheyChange) {
  Layered net(Likelihood::classification);
  auto reference = net.reference(GetParam());
  reference.prior.fill_(0.7);
  const auto penalty = fit(net.c, {.prior_precision = 0.7}).penalty();
  EXPECT_EQ(penalty().item<double>(), 0);
  const auto before = flat_weights(net.c);
  for (const auto& parameter : net.c.net->parameters()) {
    parameter.data().add_(torch::randn_like(parameter));
    parameter.mutable_grad() = torch::zeros_like(parameter);
  }
  const auto offsets = (flat_weights(net.c) - before).index({reference.places});
  const auto value = penalty();
  EXPECT_TRUE(is_close(value, reference.precision().mv(offsets).dot(offsets) / 2, tolerance()));
  value.backward();
  Tensors gradients;
  for (const auto& parameter : net.c.net->parameters()) {
    gradients.push_back(parameter.grad().flatten());
  }
  const auto wanted = torch::zeros_like(before).index_put_({reference.places}, reference.precision().mv(offsets));
  EXPECT_TRUE(is_close(torch::cat(gradients), wanted, tolerance()));
}

INSTANTIATE_TEST_SUITE_P(Table, EveryCell, testing::ValuesIn(cells()), testing::PrintToStringParamName());

TEST(Cells, EkfacIsNeverFurtherFromTheTrueBlockThanKron) {
  for (const auto& name : {"le_net", "se_net", "transformer", "tied", "convolutions"}) {
    SCOPED_TRACE(name);
    const auto c = named_case(name);
    const Reference reference(c, places_of(c));
    const auto error_of = [&](const Structure& structure) {
      return precision_of(fitted_on(
                 c, {.weights = Weights::all(), .structure = structure, .prior_precision = 1, .sigma_noise = 1})) -
             reference.precision();
    };
    const auto kron = error_of(Structure::kron());
    const auto ekfac = error_of(Structure::ekfac());
    for (const auto& parameter : c.net->named_parameters()) {
      const auto places = places_of(c, parameter.key());
      EXPECT_LE(ekfac.index({places.unsqueeze(1), places}).norm().item<double>(),
                kron.index({places.unsqueeze(1), places}).norm().item<double>() + 1e-9)
          << parameter.key();
    }
    EXPECT_LT(ekfac.norm().item<double>(), kron.norm().item<double>());
  }
}

TEST(Cells, ASubnetworkHasNoKroneckerFactors) {
  EXPECT_TRUE(fails_with(ErrorCode::invalid_argument, {"whole layers", "full"},
                         [] { Laplace(mlp().network(), {.weights = Weights::subnetwork({1, 2})}); }));
}

}  // namespace
}  // namespace laplace::test
