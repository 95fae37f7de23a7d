#include <gtest/gtest.h>

#include "fixtures/folder.h"
#include "support/crossing.h"
#include "support/expect.h"
#include "support/scratch.h"
#include "support/second_device.h"
#include "support/zoo.h"

namespace laplace::test {
namespace {

// Autograd counts the devices once, on its first backward pass.
class WithSecondDevice : public testing::Environment {
  void SetUp() override {
    if (!GTEST_FLAG_GET(also_run_disabled_tests)) {
      second_device();
    }
  }
};
const auto* const with_second_device = testing::AddGlobalTestEnvironment(new WithSecondDevice);

TEST(SecondDevice, RefusesToMixWithTheCpu) {
  const auto there = torch::ones({2}).to(second_device());
  EXPECT_TRUE(is_close(there + there, torch::full({2}, 2.0), 0));
  EXPECT_THROW(there + torch::ones({2}), c10::Error);
}

TEST(SecondDevice, HasTheLimitsOfCuda) {
  const auto there = [](const Tensor& tensor) { return tensor.to(second_device()); };
  const auto before = second_device_asserts();
  EXPECT_THROW(there(torch::ones({2, 2})).index_select(0, there(torch::tensor({5}))), c10::Error);
  EXPECT_EQ(second_device_asserts(), before + 1);
  EXPECT_THROW(torch::linalg_eigh(there(torch::eye(second_device_largest_eigenproblem + 1))), c10::Error);

  const auto images = torch::randn({2, 3, 5, 5});
  EXPECT_FALSE(is_close(torch::conv2d(there(images), there(images)), torch::conv2d(images, images), 1e-5));
  torch::nn::GRU gru(2, 2);
  gru->to(second_device());
  EXPECT_THROW(std::get<0>(gru(there(torch::ones({3, 1, 2})))).sum().backward(), c10::Error);
}

TEST(SecondDevice, IsNeverGivenABadIndex) {
  const auto before = second_device_asserts();
  expect_bad_index_is_caught(second_device());
  EXPECT_EQ(second_device_asserts(), before);
}

TEST(SecondDevice, RunsConvolutionsInFloat32) {
  expect_convolutions_keep_their_precision(second_device());
}

TEST(SecondDevice, HasAHessianOfRecurrentLayers) {
  expect_recurrences_have_a_hessian(second_device());
}

TEST(SecondDevice, LeavesAnEigenproblemThatItRefusesToTheCpu) {
  Case c;
  auto head = c.net->add("head", torch::nn::Linear(second_device_largest_eigenproblem + 1, 2));
  c.forward = [=](const Tensors& in) mutable { return head(in[0]); };
  c.complete({second_device_largest_eigenproblem + 1});
  const auto wanted = fitted_on(c, {.structure = Structure::kron()}).predict(c.x_test).variance();
  c.net->to(second_device());
  EXPECT_TRUE(is_close(fitted_on(c, {.structure = Structure::kron()}).predict(c.x_test).variance(), wanted, 1e-7));
}

TEST(SecondDevice, KeepsTheLengthsOfPackedSequencesOnTheCpu) {
  const Scratch scratch;
  const Tensors x{torch::randn({4, 5, 4}), torch::tensor({2, 5, 3, 5})};
  Laplace posterior(Network::load(std::filesystem::path(LAPLACE_FIXTURES) / "packed.scripted"),
                    {.weights = Weights::all(), .structure = Structure::diag()});
  posterior.fit(x, torch::tensor({0, 1, 2, 0}));
  posterior.save(scratch / "archive");
  EXPECT_TRUE(is_close(load(scratch / "archive", second_device()).predict(x).variance(),
                       posterior.predict(x).variance(), 1e-4));
}

TEST(SecondDevice, WhatWasFittedThereLoadsOnTheCpuInAnotherProcess) {
  expect_cells_leave(second_device());
}

TEST(SecondDevice, TakesWhatWasFittedOnTheCpu) {
  expect_cells_arrive(second_device());
}

TEST(SecondDevice, TakesEveryNetwork) {
  for (const auto& name : case_names()) {
    SCOPED_TRACE(name);
    expect_case_crosses(name, second_device());
  }
}

TEST(SecondDevice, TakesFastFitsAndPredictions) {
  expect_fast_crosses(second_device());
}

TEST(SecondDevice, TakesEveryLikelihoodCurvatureLinkAndTuning) {
  for (const auto likelihood : {Likelihood::classification, Likelihood::binary, Likelihood::regression}) {
    for (const auto curvature : {Curvature::ggn, Curvature::ef, Curvature::fisher_mc}) {
      const bool regression = likelihood == Likelihood::regression;
      const auto c = mlp(likelihood);
      const auto run = [&] {
        Laplace posterior(c.network(), {.likelihood = likelihood,
                                        .weights = Weights::all(),
                                        .curvature = curvature,
                                        .link = regression ? Link::probit : Link::mc,
                                        .prior = PriorKind::layerwise,
                                        .noise = regression ? Noise::per_output : Noise::shared});
        posterior.fit(c.x, c.y);
        posterior.tune({c.x, c.y});
        const auto prediction = posterior.predict(c.x_test, {.mutual_information = !regression});
        return regression ? prediction.interval(0.9).first : prediction.mutual_information();
      };
      const auto wanted = run();
      c.net->to(second_device());
      EXPECT_TRUE(is_close(run(), wanted, 1e-5)) << to_string(likelihood) << ' ' << to_string(curvature);
    }
  }
}

TEST(SecondDevice, NamesTheRowOfANanThatIsAlreadyThere) {
  const auto c = mlp();
  c.x[0][6][1] = std::numeric_limits<double>::infinity();
  c.net->to(second_device());
  Laplace posterior(c.network());
  EXPECT_TRUE(fails_with(ErrorCode::invalid_data, {"row 6"}, [&] { posterior.fit(c.x[0].to(second_device()), c.y); }));
}

TEST(SecondDevice, HalvesTheBatchWhenItRunsOutOfMemory) {
  const auto c = mlp();
  const auto x = torch::randn({400, 3}, torch::kDouble);
  const auto y = torch::randint(3, {400});
  const auto run = [&] {
    Laplace posterior(c.network(), {.weights = Weights::all(), .structure = Structure::full()});
    posterior.fit(x, y);
    return posterior;
  };
  const auto wanted = run().predict(x).variance();
  c.net->to(second_device());
  // The first limit stops the forward pass, and the second the sums, after they have begun.
  for (const auto bytes : {14'000, 100'000}) {
    const auto before = second_device_refusals();
    limit_second_device(bytes);
    Tensor found;
    EXPECT_NO_THROW(run().predict({x, {}}, [&](const Prediction& part) {
      found = found.defined() ? torch::cat({found, part.variance().cpu()}) : part.variance().cpu();
    }));
    limit_second_device(SIZE_MAX);
    EXPECT_GT(second_device_refusals(), before);
    EXPECT_TRUE(is_close(found, wanted, 1e-8));
  }
}

TEST(Devices, OneThatIsNotThereIsRefusedAndChangesNothing) {
  const auto c = mlp();
  Laplace posterior(c.network());
  posterior.fit(c.x, c.y);
  EXPECT_TRUE(fails_with(ErrorCode::unavailable_device, {"cuda:99"}, [&] { posterior.to({torch::kCUDA, 99}); }));
  EXPECT_TRUE(posterior.predict(c.x_test).mean().is_cpu());
}

}  // namespace
}  // namespace laplace::test
