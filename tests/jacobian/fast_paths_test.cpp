// The paths that only large jobs take, each against the one that small jobs take.
#include <gtest/gtest.h>

#include "posterior/kron/feature_gram.h"
#include "support/expect.h"
#include "support/reference.h"

namespace laplace::test {
namespace {

namespace nn = torch::nn;

double worst_ratio_error(const Tensor& actual, const Tensor& expected) {
  return (actual / expected - 1).abs().max().item<double>();
}

/// Adds `x` in batches, and gives the largest relative error of the sum in any direction.
double weakest_error(detail::FeatureGram& gram, const Tensor& x) {
  for (const auto& batch : x.split(500)) {
    gram.add(batch.unsqueeze(0));
  }
  const auto lower = gram.take().tril();
  const auto exact = x.to(torch::kDouble).t().mm(x.to(torch::kDouble));
  const auto whiten = at::linalg_cholesky(exact + 1e-3 * torch::eye(x.size(1))).inverse();
  const auto error = lower + lower.tril(-1).t() - exact;
  return at::linalg_eigvalsh(whiten.mm(error).mm(whiten.t())).abs().max().item<double>();
}

TEST(FeatureGram, TakesFloat32OnlyWhileEveryDirectionStaysAccurate) {
  torch::manual_seed(0);
  constexpr std::int64_t rows = 60'000;
  constexpr std::int64_t side = 130;
  const auto plain = torch::randn({rows, side}).relu();
  const auto changed = [&](const std::function<void(const Tensor&)>& change) {
    auto x = plain.clone();
    change(x);
    return x;
  };
  const auto late = [](const Tensor& x) { return x.slice(0, rows / 2); };
  // Each case, with the least and the most rows that may be added in float32.
  const std::map<std::string, std::tuple<Tensor, std::int64_t, std::int64_t>> cases{
      {"well spread", {plain, rows - 1000, rows}},
      {"scales far apart", {plain * torch::logspace(-6, 6, side), rows - 1000, rows}},
      {"a dead unit", {changed([](const Tensor& x) { x.select(1, 3).zero_(); }), rows - 1000, rows}},
      {"just strong enough", {plain + 2.3, rows / 2, rows}},
      {"a large mean", {plain + 30, 0, 0}},
      {"twin features", {changed([](const Tensor& x) { x.select(1, 3).copy_(x.select(1, 4)); }), 0, 0}},
      {"a large mean later on", {changed([&](const Tensor& x) { late(x).add_(300); }), 1, rows / 2}},
      {"twins that wake late",
       {changed([](const Tensor& x) {
          x.select(1, 3).slice(0, 0, rows / 2).zero_();
          x.select(1, 4).copy_(x.select(1, 3));
        }),
        1, rows / 2}}};
  for (const auto& [name, given] : cases) {
    const auto& [x, least, most] = given;
    detail::FeatureGram gram(side, torch::kCPU);
    EXPECT_LT(weakest_error(gram, x), 1e-4) << name;
    EXPECT_GE(gram.narrow_rows(), least) << name;
    EXPECT_LE(gram.narrow_rows(), most) << name;
  }
}

TEST(FastPaths, AWideLastLayerInFloat32AgreesWithFloat64) {
  torch::manual_seed(0);
  const auto plain = torch::randn({60'000, 130}).relu();
  nn::Linear net(130, 4);
  net->weight.data().div_(30);
  // A softmax's flat direction makes most of each variance, so it takes a regression to show the weakest features.
  for (const auto& [likelihood, y] : {std::pair(Likelihood::classification, torch::randint(4, {60'000})),
                                      std::pair(Likelihood::regression, torch::randn({60'000, 4}))}) {
    for (const auto& x : {plain, plain + 2.3, plain + 30, plain + 300, plain.slice(1, 0, 65).repeat({1, 2})}) {
      const auto test = torch::cat({x.slice(0, 0, 20), torch::randn({20, 130})});
      Tensors variances;
      for (const auto dtype : {torch::kFloat, torch::kDouble}) {
        net->to(dtype);
        Laplace posterior(net, {.likelihood = likelihood, .prior_precision = 0.01});
        posterior.fit(x, y);
        variances.push_back(posterior.predict(test).variance());
      }
      EXPECT_LT(worst_ratio_error(variances[0], variances[1]), 1e-4)
          << to_string(likelihood) << ", mean " << x.mean().item<double>();
    }
  }
}

TEST(FastPaths, SmallConvolutionsAgreeWithLibTorchs) {
  torch::manual_seed(0);
  // Pooling by pairs, by pairs that leave a row over, and by windows that overlap.
  for (const auto& [height, pool] : {std::pair(12, nn::MaxPool2dOptions(2)), std::pair(13, nn::MaxPool2dOptions(2)),
                                     std::pair(12, nn::MaxPool2dOptions(3).stride(2).padding(1))}) {
    const nn::Sequential net(nn::Conv2d(nn::Conv2dOptions(2, 3, 3).padding(1)), nn::Tanh(), nn::MaxPool2d(pool),
                             nn::Conv2d(nn::Conv2dOptions(3, 4, {3, 2}).stride({2, 1}).dilation({1, 2}).bias(false)),
                             nn::Tanh(), nn::Flatten(), nn::Linear(24, 3));
    const auto x = torch::randn({40, 2, height, 10});
    Laplace posterior(net, {.weights = Weights::all(), .structure = Structure::diag(), .prior_precision = 1});
    posterior.fit(x, torch::randint(3, {40}));
    const auto found = posterior.predict(x);
    EXPECT_TRUE(is_close(found.mean(), net.ptr()->forward(x), 1e-5));
    EXPECT_TRUE(is_close(posterior.predict(x.slice(0, 0, 1)).mean(), found.mean().slice(0, 0, 1), 1e-5));

    Case c;
    c.net->add("body", net);
    c.forward = [&](const Tensors& in) { return net.ptr()->forward(in[0]); };
    const auto precision = precision_of(posterior).diag();
    net.ptr()->to(torch::kDouble);
    const auto expected = (linearise(c, {x.to(torch::kDouble)}).jacobian.square() / precision).sum(2);
    EXPECT_TRUE(is_close(found.variance(), expected, 1e-4));
  }
}

nn::Sequential classifier(torch::ScalarType dtype) {
  torch::manual_seed(0);
  nn::Sequential net(nn::Linear(20, 12), nn::Tanh(), nn::Linear(12, 10));
  net->to(dtype);
  return net;
}

TEST(FastPaths, TheFullCurvatureByRunsIsThePlainGramMatrix) {
  const auto net = classifier(torch::kDouble);
  const auto x = torch::randn({300, 20}, torch::kDouble);
  const auto y = torch::randint(10, {300});
  for (const auto& weights : {Weights::all(), Weights::largest_magnitude(250)}) {
    Tensors precisions;
    for (const auto& execution : {Execution{}, Execution{.batch_size = 7}}) {
      Laplace posterior(
          net, {.weights = weights, .structure = Structure::full(), .prior_precision = 1e-3, .execution = execution});
      posterior.fit(x, y);
      precisions.push_back(precision_of(posterior));
    }
    EXPECT_TRUE(is_close(precisions[0], precisions[1], 1e-11));
  }
}

TEST(FastPaths, ManyVariancesAtOnceAreThoseOfAFewAtATime) {
  for (const auto& [dtype, tolerance] : {std::pair(torch::kDouble, 1e-8), std::pair(torch::kFloat, 1e-4)}) {
    const auto net = classifier(dtype);
    const auto x = torch::randn({200, 20}, dtype);
    for (const auto& weights : {Weights::all(), Weights::last_layer(), Weights::matching({"2.weight"})}) {
      for (const auto prior : {1.0, 1e-5}) {
        Laplace posterior(net, {.weights = weights, .structure = Structure::full(), .prior_precision = prior});
        posterior.fit(x, torch::randint(10, {200}));
        Tensors parts;
        for (const auto& rows : x.split(10)) {
          parts.push_back(posterior.predict(rows).variance());
        }
        const auto at_once = posterior.predict(x).variance();
        EXPECT_LT(worst_ratio_error(at_once, torch::cat(parts)), tolerance);
        EXPECT_FALSE(at_once.equal(torch::cat(parts))) << "the rounding is the same, so the path was not taken";
      }
    }
  }
}

}  // namespace
}  // namespace laplace::test
