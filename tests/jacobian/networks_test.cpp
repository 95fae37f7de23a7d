#include <ATen/autocast_mode.h>
#include <gmock/gmock.h>
#include <torch/autograd.h>
#include <torch/optim/sgd.h>

#include "support/expect.h"
#include "support/reference.h"
#include "support/scratch.h"

namespace laplace::test {
namespace {

using testing::HasSubstr;
using testing::Not;

Laplace fit_with(const Case& c, Options options = {.weights = Weights::all(), .structure = Structure::full()}) {
  options.likelihood = c.likelihood;
  Laplace posterior(c.network(), options);
  posterior.fit(c.x, c.y);
  return posterior;
}

testing::AssertionResult is_exact(const Laplace& posterior, const Case& c, const std::string& prefix = "") {
  Reference reference(c, places_of(c, prefix));
  reference.adopt(posterior.summary());
  return agrees(posterior, reference);
}

Case followed_by(Case c, const std::function<Tensor(const Tensor&)>& more) {
  c.forward = [more, before = c.forward](const Tensors& in) { return more(before(in)); };
  return c;
}

TEST(Networks, TakesAModuleOrAHolderAsItIs) {
  torch::nn::Sequential net(torch::nn::Linear(3, 4), torch::nn::BatchNorm1d(4), torch::nn::ReLU(),
                            torch::nn::Linear(4, 2));
  Laplace posterior(net, {.weights = Weights::all()});
  posterior.fit(torch::randn({20, 3}), torch::randint(2, {20}));
  EXPECT_EQ(treatment_of(posterior, "0.weight"), "linear kron");
  EXPECT_EQ(treatment_of(posterior, "1.weight"), "elementwise diag");
  EXPECT_THAT((std::ostringstream() << posterior.summary()).str(),
              testing::ContainsRegex("1.weight .* elementwise +diag"));
}

TEST(Networks, AnUnusedParameterKeepsItsPriorAndGetsOneNote) {
  const auto c = mlp();
  c.net->register_parameter("spare", torch::ones({2}, torch::kDouble));
  const auto posterior = fit_with(c);
  EXPECT_TRUE(is_exact(posterior, c));
  EXPECT_THAT(messages_of(posterior, Message::Level::note), testing::MatchesRegex("[^\n]*spare[^\n]*\n"));
  const auto layerwise = fit_with(c, {.weights = Weights::all(), .prior = PriorKind::layerwise});
  EXPECT_THAT(messages_of(layerwise), Not(HasSubstr("edge")));
}

TEST(Networks, AModuleInTrainingModeGivesTheEvalResultAndIsLeftAsItWas) {
  auto c = named_case("dense_net");
  const auto wanted = fit_with(c).predict(c.x_test).variance();
  c.net->train();
  c.net->named_children()["second"]->eval();
  const auto statistics = c.net->buffers().front().clone();
  c.net->parameters().back().mutable_grad() = torch::ones({3}, torch::kDouble);
  const auto is_as_it_was = [&] {
    return c.net->is_training() && !c.net->named_children()["second"]->is_training() &&
           c.net->buffers().front().equal(statistics) && !c.net->parameters().front().grad().defined() &&
           c.net->parameters().back().grad().eq(1).all().item<bool>() &&
           std::ranges::all_of(c.net->parameters(), &Tensor::requires_grad);
  };
  EXPECT_TRUE(is_close(fit_with(c).predict(c.x_test).variance(), wanted, 1e-12));
  EXPECT_TRUE(is_as_it_was());
  c.y[8] = 7;
  EXPECT_THROW(fit_with(c), Error);
  EXPECT_TRUE(is_as_it_was());
}

TEST(Networks, DropoutThatIgnoresTheModeIsRefused) {
  const auto c = followed_by(mlp(), [](const Tensor& x) { return torch::dropout(x, 0.5, /*train=*/true); });
  EXPECT_TRUE(fails_with(ErrorCode::unsupported_network, {".eval()"}, [&] { fit_with(c); }));
}

TEST(Networks, AFinalSoftmaxOrSigmoidIsLeftOff) {
  const Scratch scratch;
  const std::vector<std::pair<Likelihood, std::function<Tensor(const Tensor&)>>> endings{
      {Likelihood::classification, [](const Tensor& x) { return x.softmax(1); }},
      {Likelihood::classification, [](const Tensor& x) { return x.log_softmax(-1); }},
      {Likelihood::classification, [](const Tensor& x) { return x.t().softmax(0).log().t().contiguous(); }},
      {Likelihood::binary,
       [](const Tensor& x) { return torch::cat({x.slice(1, 0, 1).sigmoid(), x.slice(1, 1).sigmoid()}, 1); }},
      {Likelihood::binary, [](const Tensor& x) { return x.sigmoid_().unsqueeze(2).squeeze(2); }}};
  for (const auto& [likelihood, ending] : endings) {
    const auto plain = mlp(likelihood);
    fit_with(followed_by(plain, ending), {.structure = Structure::full()}).save(scratch / "archive");
    const auto posterior = load(scratch / "archive");
    EXPECT_TRUE(is_exact(posterior, plain, "head"));
    EXPECT_THAT(messages_of(posterior, Message::Level::note), HasSubstr("left off"));
  }
  const auto bounded = followed_by(mlp(Likelihood::regression), [](const Tensor& x) { return x.sigmoid(); });
  EXPECT_TRUE(is_exact(fit_with(bounded), bounded));
}

TEST(Networks, ProbabilitiesThatHaveNoLogitsAreRefused) {
  const auto by_hand = followed_by(mlp(), [](const Tensor& x) { return x.exp() / x.exp().sum(1, true); });
  EXPECT_TRUE(fails_with(ErrorCode::unsupported_network, {"probabilities", "logits"}, [&] { fit_with(by_hand); }));
  const auto clamped =
      followed_by(mlp(Likelihood::binary), [](const Tensor& x) { return x.sigmoid().clamp(0.01, 0.99); });
  EXPECT_TRUE(fails_with(ErrorCode::unsupported_network, {"probabilities", "logits"}, [&] { fit_with(clamped); }));
  const auto padded = followed_by(mlp(), [](const Tensor& x) { return (x.softmax(1) + 1e-8).log(); });
  EXPECT_THAT(messages_of(fit_with(padded)), HasSubstr("cannot be left off"));
  auto part = followed_by(mlp(Likelihood::binary), [](const Tensor& x) { return x.softmax(1).select(1, 1); });
  part.y = part.y.select(1, 1);
  EXPECT_TRUE(fails_with(ErrorCode::unsupported_network, {"softmax", "logits"}, [&] { fit_with(part); }));
}

TEST(Networks, OpsAfterTheLastLayerArePartOfTheJacobian) {
  for (const auto& more : std::vector<std::function<Tensor(const Tensor&)>>{
           [](const Tensor& x) { return x * 20 + 5; }, [](const Tensor& x) { return x.mul_(3); },
           [](const Tensor& x) { return x.flip(1); }}) {
    const auto c = followed_by(mlp(Likelihood::regression), more);
    EXPECT_TRUE(is_exact(fit_with(c, {.structure = Structure::full()}), c, "head"));
  }
}

TEST(Networks, TwoHeadsGetAWarningThatNamesTheOutputsWithoutVariance) {
  auto c = mlp(Likelihood::regression);
  auto other = c.net->add("other", torch::nn::Linear(3, 2));
  c.forward = [other, first = c.forward](const Tensors& in) mutable {
    const auto earlier = first(in);
    return torch::cat({earlier, other(in[0])}, 1);
  };
  c.complete({3});
  EXPECT_THAT(messages_of(fit_with(c, {})), testing::AllOf(HasSubstr("outputs 0, 1"), HasSubstr("--params")));
  const auto both = fit_with(c, {.weights = Weights::matching({"head.*", "other.*"})});
  EXPECT_GT(both.predict(c.x_test).variance().min().item<double>(), 0);
}

TEST(Networks, StackedHeadsGetThatWarningToo) {
  auto c = mlp(Likelihood::regression, 2);
  auto other = c.net->add("other", torch::nn::Linear(3, 2));
  c.forward = [other, first = c.forward](const Tensors& in) mutable {
    const auto earlier = first(in);
    return torch::stack({earlier, other(in[0])}, 1);
  };
  c.complete({3});
  EXPECT_THAT(messages_of(fit_with(c, {})), HasSubstr("outputs [0, 0], [0, 1] on"));
}

TEST(Networks, TheLastLayerIsTheLastThatLeadsToTheOutput) {
  auto c = mlp();
  auto side = c.net->add("side", torch::nn::Linear(3, 2));
  c = followed_by(c, [side](const Tensor& x) mutable { return (side(x), x); });
  c.complete({3});
  EXPECT_TRUE(is_exact(fit_with(c, {.structure = Structure::full()}), c, "head"));
  EXPECT_TRUE(
      is_exact(fit_with(c, {.weights = Weights::last_layer("hidden"), .structure = Structure::full()}), c, "hidden"));
  EXPECT_TRUE(fails_with(ErrorCode::invalid_argument, {"'hid'", "hidden.weight"},
                         [&] { fit_with(c, {.weights = Weights::last_layer("hid")}); }));
}

TEST(Networks, AComputedLastWeightStandsForItsParameters) {
  auto c = mlp();
  const auto direction = c.net->weight("norm_v", {3, 3});
  const auto length = c.net->weight("norm_g", {3, 1});
  c = followed_by(c,
                  [=](const Tensor& x) { return torch::linear(x, length * direction / direction.norm(2, 1, true)); });
  c.complete({3});
  EXPECT_TRUE(is_exact(fit_with(c, {.structure = Structure::full()}), c, "norm_"));
}

TEST(Networks, FrozenParametersAreLeftOutUnlessAllAreOrTheyAreNamed) {
  const auto c = mlp();
  const auto all = fit_with(c).predict(c.x_test).variance();
  c.net->named_parameters()["hidden.weight"].requires_grad_(false);
  EXPECT_EQ(treatment_of(fit_with(c), "hidden.weight"), "not chosen");
  EXPECT_EQ(fit_with(c, {.weights = Weights::matching({"*.weight"})}).summary().n_weights, 30);
  for (const auto& parameter : c.net->parameters()) {
    parameter.requires_grad_(false);
  }
  EXPECT_TRUE(is_close(fit_with(c).predict(c.x_test).variance(), all, 1e-12));
}

TEST(Networks, NothingIsPulledBackBelowTheFirstChosenWeight) {
  Case c;
  auto body = c.net->add("body", torch::nn::Linear(3, 3));
  auto head = c.net->add("head", torch::nn::Linear(3, 3));
  bool has_graph = false;
  c.forward = [&](const Tensors& in) {
    const auto features = body(in[0]);
    has_graph |= features.requires_grad();
    return head(features).tanh();
  };
  c.complete({3});
  const auto posterior = fit_with(c, {});
  has_graph = false;
  (void)posterior.predict(c.x_test);
  EXPECT_FALSE(has_graph);
}

TEST(Networks, ASubnetworkTakesIndicesInAnyOrderAndTiesGoToTheLowerOne) {
  const auto c = named_case("functional");
  const auto posterior =
      fit_with(c, {.weights = Weights::subnetwork({21, 2, 19, 7, 28}), .structure = Structure::full()});
  Reference reference(c, torch::tensor({2, 7, 19, 21, 28}));
  reference.adopt(posterior.summary());
  EXPECT_TRUE(agrees(posterior, reference));
  EXPECT_TRUE(fails_with(ErrorCode::invalid_argument, {"30", "0 to 29"},
                         [&] { fit_with(c, {.weights = Weights::subnetwork({30}), .structure = Structure::full()}); }));
  c.net->named_parameters()["bias"].data().fill_(-9);
  c.net->named_parameters()["gain"].data()[2] = 9;
  EXPECT_TRUE(
      is_close(fit_with(c, {.weights = Weights::largest_magnitude(2), .structure = Structure::diag()}).weights(),
               torch::tensor({9.0, -9.0}), 0));
}

struct Cubed : torch::autograd::Function<Cubed> {
  static Tensor forward(torch::autograd::AutogradContext* context, const Tensor& x, const Tensor& weight) {
    context->save_for_backward({x, weight});
    return x * weight.pow(3);
  }
  static Tensors backward(torch::autograd::AutogradContext* context, Tensors gradients) {
    const auto saved = context->get_saved_variables();
    return {gradients[0] * saved[1].pow(3), (gradients[0] * saved[0] * 3 * saved[1].square()).sum(0)};
  }
};

TEST(Networks, AWeightInACustomAutogradFunctionTakesTheDensePath) {
  auto c = mlp();
  const auto weight = c.net->weight("cubed", {3});
  c = followed_by(c, [=](const Tensor& x) { return Cubed::apply(x, weight) + weight; });
  c.complete({3});
  const auto posterior = fit_with(c);
  EXPECT_EQ(treatment_of(posterior, "cubed"), "dense full");
  EXPECT_TRUE(is_exact(posterior, c));
}

TEST(Networks, OneThatMixesExamplesRunsEachAlone) {
  const auto c = followed_by(mlp(), [](const Tensor& x) { return x + x.mean(0); });
  const auto posterior = fit_with(c);
  EXPECT_TRUE(is_exact(posterior, c));
  EXPECT_THAT(messages_of(posterior), HasSubstr("runs alone"));
  for (const auto equal_rows : {2, 9}) {
    c.x[0].slice(0, 1, equal_rows).copy_(c.x[0][0]);
    EXPECT_THAT(messages_of(fit_with(c)), HasSubstr("runs alone"));
  }
}

TEST(Networks, OneThatSqueezesItsOutputTakesASingleRow) {
  const auto plain = mlp(Likelihood::regression, 1);
  for (const auto& structure : {Structure::kron(), Structure::full()}) {
    const Options options{.weights = Weights::all(), .structure = structure, .execution = {.batch_size = 4}};
    const auto squeezed = fit_with(followed_by(plain, [](const Tensor& x) { return x.squeeze(); }), options);
    const auto row = plain.x_test[0].slice(0, 0, 1);
    EXPECT_TRUE(
        is_close(squeezed.predict(row).variance(), fit_with(plain, options).predict(row).variance().view(1), 1e-9));
  }
}

TEST(Networks, TermsMayBeFoldedIntoTheFirstAxis) {
  const auto c = named_case("v_net");
  const auto folded =
      followed_by(c, [](const Tensor& x) { return x.movedim(1, -1).contiguous().view({-1, 3}).log_softmax(1); });
  EXPECT_TRUE(is_close(fit_with(folded, {}).predict(c.x_test).variance(),
                       fit_with(c, {}).predict(c.x_test).variance().flatten(2).mT(), 1e-9));
}

TEST(Networks, AClassAxisThatTheShapesDoNotSettleMustBeGiven) {
  auto c = mlp();
  c.complete({3, 3});
  EXPECT_TRUE(fails_with(ErrorCode::invalid_argument, {"--class-axis"}, [&] { fit_with(c); }));
  for (const auto axis : {1, 2}) {
    c.class_axis = axis;
    EXPECT_TRUE(is_exact(fit_with(c, {.structure = Structure::full(), .class_axis = axis}), c, "head"));
  }
}

TEST(Networks, HalfPrecisionAndAutocastGiveFloat32Results) {
  const Scratch scratch;
  const Options options{.weights = Weights::all(), .prior_precision = 1};
  const auto wanted = fit_with(mlp(), options).predict(mlp().x_test).variance();
  for (const auto dtype : {torch::kBFloat16, torch::kHalf}) {
    for (const bool autocast : {false, true}) {
      auto c = mlp();
      c.convert(autocast ? torch::kFloat : dtype);
      auto own = options;
      own.execution.autocast = autocast ? std::optional(dtype) : std::nullopt;
      const auto posterior = fit_with(c, own);
      posterior.save(scratch / "archive");
      for (const auto& found :
           {posterior.predict(c.x_test).variance(), load(scratch / "archive").predict(c.x_test).variance()}) {
        EXPECT_EQ(found.scalar_type(), torch::kFloat);
        EXPECT_TRUE(is_close(found, wanted, 0.03));
        EXPECT_FALSE(is_close(found, wanted, 1e-6));
      }
      EXPECT_TRUE(load(scratch / "archive").verify().passed);
    }
  }
}

TEST(Networks, TheCallersOwnScopesWorkAndAreLeftAsTheyWere) {
  const Scratch scratch;
  auto c = named_case("se_net");
  c.convert(torch::kFloat);
  const auto run = [&] {
    const auto posterior = fit_with(c, {.weights = Weights::all()});
    posterior.save(scratch / "archive");
    return load(scratch / "archive").predict(c.x_test[0].clone()).variance();
  };
  const auto wanted = run();
  {
    const torch::NoGradGuard no_graph;
    EXPECT_TRUE(is_close(run(), wanted, 1e-6));
    EXPECT_FALSE(torch::GradMode::is_enabled());
  }
  {
    const c10::InferenceMode inference;
    EXPECT_TRUE(is_close(run(), wanted, 1e-6));
    c = named_case("se_net");
    c.convert(torch::kFloat);
    EXPECT_TRUE(is_close(run(), wanted, 1e-6));
    EXPECT_TRUE(c10::InferenceMode::is_enabled());
  }
  c = named_case("se_net");
  c.convert(torch::kFloat);
  at::autocast::set_autocast_enabled(at::kCPU, true);
  Tensor mixed;
  EXPECT_NO_THROW(mixed = run());
  EXPECT_TRUE(at::autocast::is_autocast_enabled(at::kCPU));
  at::autocast::set_autocast_enabled(at::kCPU, false);
  EXPECT_TRUE(is_close(mixed, wanted, 0.1));
  EXPECT_FALSE(is_close(mixed, wanted, 1e-6));
}

TEST(Networks, TheHostsRandomStateIsLeftAlone) {
  const auto c = mlp();
  torch::manual_seed(5);
  const auto wanted = torch::rand({3});
  torch::manual_seed(5);
  const auto posterior =
      fit_with(c, {.structure = Structure::lowrank(1), .curvature = Curvature::fisher_mc, .link = Link::mc});
  (void)posterior.predict(c.x_test);
  (void)posterior.sample_weights(2);
  EXPECT_TRUE(torch::rand({3}).equal(wanted));
}

TEST(Networks, ChangedWeightsAreRefusedUntilTheNextFit) {
  const Scratch scratch;
  for (const auto& change : std::vector<std::function<void(const Case&)>>{
           [](const Case& c) { c.net->parameters().front().detach()[0] += 1e-9; },
           [](const Case& c) { c.net->buffers().front().add_(1); },
           [](const Case& c) {
             c.forward(c.x).sum().backward();
             torch::optim::SGD(c.net->parameters(), 0.1).step();
           }}) {
    const auto c = named_case("dense_net");
    auto posterior = fit_with(c, {});
    change(c);
    EXPECT_TRUE(
        fails_with(ErrorCode::weights_changed, {"first.0.", "fit again"}, [&] { (void)posterior.predict(c.x); }));
    EXPECT_TRUE(fails_with(ErrorCode::weights_changed, {"fit again"}, [&] { posterior.save(scratch / "archive"); }));
    posterior.fit(c.x, c.y);
    EXPECT_NO_THROW((void)posterior.predict(c.x));
  }
}

TEST(Networks, UseBeforeAFitIsAnError) {
  const auto c = mlp();
  Laplace posterior(c.network());
  EXPECT_TRUE(fails_with(ErrorCode::not_fitted, {"fit"}, [&] { (void)posterior.predict(c.x); }));
  EXPECT_TRUE(fails_with(ErrorCode::not_fitted, {"fit"}, [&] { posterior.tune(); }));
  EXPECT_TRUE(fails_with(ErrorCode::not_fitted, {"fit"}, [&] { posterior.save("never"); }));
}

}  // namespace
}  // namespace laplace::test
