// PredictOptions::top and fields, and the centred link.
#include <gmock/gmock.h>

#include <numbers>

#include "support/expect.h"
#include "support/reference.h"

namespace laplace::test {
namespace {

TEST(Top, IsTheHeadOfTheWholePredictionSorted) {
  for (const auto& c : {mlp(), mlp(Likelihood::binary), named_case("v_net"), named_case("transformer")}) {
    for (const bool fast : {false, true}) {
      const auto posterior = fitted_on(c, {.weights = Weights::all(), .execution = {.batch_size = 2}, .fast = fast});
      const auto whole = posterior.predict(c.x_test);
      const auto top = posterior.predict(c.x_test, {.top = 2});
      const auto last = [&](const Tensor& values) { return values.movedim(c.class_axis, -1); };
      const auto [probs, classes] = last(whole.probs()).topk(2);
      EXPECT_TRUE(top.top_class().equal(classes));
      EXPECT_TRUE(is_close(top.top_probs(), probs, 1e-12));
      EXPECT_TRUE(is_close(top.top_mean(), last(whole.mean()).gather(-1, classes), 1e-12));
      EXPECT_TRUE(is_close(top.top_variance(), last(whole.variance()).gather(-1, classes), 1e-12));
      EXPECT_TRUE(fails_with(ErrorCode::invalid_argument, {"top"}, [&] { (void)top.probs(); }));
      EXPECT_TRUE(fails_with(ErrorCode::invalid_argument, {"top"}, [&] { (void)whole.top_probs(); }));
      if (c.likelihood == Likelihood::classification) {
        EXPECT_TRUE(top.predicted_class().equal(whole.predicted_class()));
        EXPECT_TRUE(is_close(top.confidence(), whole.confidence(), 1e-12));
        EXPECT_TRUE(is_close(top.entropy(), whole.entropy(), 1e-12));
      }
    }
  }
}

TEST(Top, IsRefusedWhereItMeansNothing) {
  const auto refuses = [](const Case& c, const PredictOptions& options, const std::string& words) {
    return fails_with(ErrorCode::invalid_argument, {words}, [&] { (void)fitted_on(c, {}).predict(c.x_test, options); });
  };
  EXPECT_TRUE(refuses(mlp(), {.top = 4}, "at most 3"));
  EXPECT_TRUE(refuses(mlp(), {.top = -1}, "-1"));
  EXPECT_TRUE(refuses(mlp(), {.covariance = true, .top = 1}, "covariance"));
  EXPECT_TRUE(refuses(mlp(Likelihood::regression), {.top = 1}, "no classes"));
  EXPECT_TRUE(refuses(mlp(), {.fields = {"top_probs"}}, "--top K"));
  EXPECT_TRUE(refuses(mlp(), {.top = 1, .fields = {"probs"}}, "top_probs"));
  EXPECT_TRUE(refuses(mlp(Likelihood::regression), {.fields = {"entropy"}}, "total_variance"));
}

TEST(Fields, EachAloneHasTheValuesThatItHasAmongAll) {
  const auto c = mlp();
  const auto posterior = fitted_on(c, {.weights = Weights::all()});
  const auto whole = posterior.predict(c.x_test, {.covariance = true, .mutual_information = true});
  for (const auto& [name, field] :
       std::map<std::string, Tensor (Prediction::*)() const>{{"class", &Prediction::predicted_class},
                                                             {"confidence", &Prediction::confidence},
                                                             {"covariance", &Prediction::covariance},
                                                             {"entropy", &Prediction::entropy},
                                                             {"mean", &Prediction::mean},
                                                             {"mutual_information", &Prediction::mutual_information},
                                                             {"probs", &Prediction::probs},
                                                             {"variance", &Prediction::variance}}) {
    EXPECT_TRUE(is_close((posterior.predict(c.x_test, {.fields = {name}}).*field)(), (whole.*field)(), 1e-9)) << name;
  }
}

TEST(Fields, TheMeanAloneNeedsNoBackwardPass) {
  auto c = mlp();
  int backward_passes = 0;
  c.forward = [&backward_passes, forward = c.forward](const Tensors& in) {
    const auto output = forward(in).erf();
    if (output.requires_grad()) {
      output.register_hook([&backward_passes](const Tensor& /*gradient*/) { ++backward_passes; });
    }
    return output;
  };
  const auto posterior = fitted_on(c, {.weights = Weights::all()});
  (void)posterior.predict(c.x_test);
  ASSERT_GT(std::exchange(backward_passes, 0), 0);
  const auto prediction = posterior.predict(c.x_test, {.fields = {"mean"}});
  EXPECT_EQ(backward_passes, 0);
  EXPECT_TRUE(fails_with(ErrorCode::invalid_argument, {"variance"}, [&] { (void)prediction.variance(); }));
}

TEST(CentredLink, IsTheProbitOfTheLogitsLessTheirWeightedMean) {
  const auto c = mlp();
  for (const auto& options : {Options{.weights = Weights::all()}, Options{.structure = Structure::diag()}}) {
    const auto posterior = fitted_on(c, options);
    const auto moments = posterior.predict(c.x_test, {.covariance = true});
    const auto centring = torch::eye(3, torch::kDouble) - moments.mean().softmax(1).unsqueeze(1);
    const auto variance = centring.bmm(moments.covariance()).bmm(centring.mT()).diagonal(0, 1, 2);
    const auto mean = centring.bmm(moments.mean().unsqueeze(2)).squeeze(2);
    EXPECT_TRUE(is_close(posterior.predict(c.x_test, {.link = Link::centred}).probs(),
                         (mean / (1 + std::numbers::pi / 8 * variance).sqrt()).softmax(1), 1e-10));
  }
}

TEST(CentredLink, IgnoresAConstantAddedToAllLogits) {
  const auto probs = [](double constant, Link link, bool fast) {
    auto c = mlp();
    c.net->named_parameters()["head.bias"].detach().add_(constant);
    return fitted_on(c, {.weights = Weights::all(), .link = link, .prior_precision = 1, .fast = fast})
        .predict(c.x_test)
        .probs();
  };
  for (const bool fast : {false, true}) {
    EXPECT_TRUE(is_close(probs(-100, Link::centred, fast), probs(0, Link::centred, fast), 1e-9));
    EXPECT_FALSE(is_close(probs(-100, Link::probit, fast), probs(0, Link::probit, fast), 1e-2));
  }
}

}  // namespace
}  // namespace laplace::test
