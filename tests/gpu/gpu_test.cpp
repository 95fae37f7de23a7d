#include <gtest/gtest.h>
#include <laplace/host.h>

#include "support/crossing.h"
#include "support/expect.h"
#include "support/scratch.h"
#include "support/zoo.h"

namespace laplace::test {
namespace {

class Gpu : public testing::Test {
  void SetUp() override {
    if (!default_device().is_cuda()) {
      GTEST_SKIP() << "there is no GPU";
    }
  }
};

TEST_F(Gpu, FitsAsTheCpuDoesInEveryCell) {
  for (const auto& [dtype, tolerance] : {std::pair(torch::kDouble, 1e-6), std::pair(torch::kFloat, 3e-3)}) {
    for (const auto& cell : cells()) {
      auto c = named_case("dense_net");
      c.convert(dtype);
      Laplace posterior(c.network(), {.weights = cell.weights, .structure = cell.structure});
      posterior.fit(c.x, c.y);
      const auto wanted = posterior.predict(c.x_test).variance();
      const auto evidence = posterior.log_marginal_likelihood();
      posterior.to(default_device());
      posterior.fit(c.x, c.y);
      EXPECT_TRUE(is_close(posterior.predict(c.x_test).variance(), wanted, tolerance)) << cell;
      EXPECT_NEAR(posterior.log_marginal_likelihood(), evidence, tolerance * std::abs(evidence)) << cell;
    }
  }
}

TEST_F(Gpu, ArchivesLoadWithTheGpuHidden) {
  expect_cells_leave(default_device());
}

TEST_F(Gpu, TakesWhatTheCpuFitted) {
  expect_cells_arrive(default_device());
}

TEST_F(Gpu, TakesEveryNetwork) {
  for (const auto& name : case_names()) {
    SCOPED_TRACE(name);
    expect_case_crosses(name, default_device());
  }
}

TEST_F(Gpu, TakesFastFitsAndPredictions) {
  expect_fast_crosses(default_device());
}

TEST_F(Gpu, NamesABadIndexAndGoesOnWorking) {
  expect_bad_index_is_caught(default_device());
}

TEST_F(Gpu, RunsConvolutionsInFloat32) {
  expect_convolutions_keep_their_precision(default_device());
}

TEST_F(Gpu, HasAHessianOfRecurrentLayers) {
  expect_recurrences_have_a_hessian(default_device());
}

TEST_F(Gpu, WhatAutocastFittedPredictsOnTheCpu) {
  const Scratch scratch;
  for (const auto dtype : {torch::kBFloat16, torch::kHalf}) {
    auto c = mlp();
    c.convert(torch::kFloat);
    Laplace posterior(c.network(), {.weights = Weights::all(), .prior_precision = 1});
    posterior.fit(c.x, c.y);
    const auto wanted = posterior.predict(c.x_test).variance();
    posterior.to(default_device());
    posterior.set_execution({.autocast = dtype});
    posterior.fit(c.x, c.y);
    posterior.save(scratch / "archive");
    EXPECT_TRUE(is_close(posterior.predict(c.x_test).variance(), wanted, 0.05));
    EXPECT_TRUE(is_close(load(scratch / "archive").predict(c.x_test).variance(), wanted, 0.05));
    EXPECT_TRUE(load(scratch / "archive").verify().passed);
  }
}

}  // namespace
}  // namespace laplace::test
