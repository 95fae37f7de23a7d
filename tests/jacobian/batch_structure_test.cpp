// Networks whose structure cannot be told from their first rows.
#include <gmock/gmock.h>

#include "support/expect.h"
#include "support/reference.h"
#include "support/scratch.h"

namespace laplace::test {
namespace {

namespace nn = torch::nn;
using testing::HasSubstr;
using testing::Not;

using Middle = std::function<Tensor(const Tensor& hidden, const Tensors& inputs)>;

/// The regression head(middle(tanh(body(x)))), for examples of this shape, which ends in 3.
Case around(const Middle& middle, torch::IntArrayRef shape = {3}) {
  torch::manual_seed(0);
  Case c{.likelihood = Likelihood::regression};
  auto body = c.net->add("body", nn::Linear(3, 4));
  auto head = c.net->add("head", nn::Linear(4, 1));
  c.forward = [=](const Tensors& in) mutable { return head(middle(body(in[0]).tanh(), in)); };
  c.complete(shape);
  return c;
}

Options exact_options(std::int64_t batch_size = 4) {
  return {.likelihood = Likelihood::regression,
          .weights = Weights::all(),
          .structure = Structure::full(),
          .prior_precision = 1,
          .sigma_noise = 1,
          .execution = {.batch_size = batch_size}};
}

/// With each example alone, as the dense reference runs it.
testing::AssertionResult is_exact(const Case& c, const Laplace& posterior) {
  return agrees(posterior, Reference(c, places_of(c)));
}

/// Both as it was fitted and as it loads.
testing::AssertionResult is_stored_exactly(const Laplace& posterior, const Reference& reference) {
  const Scratch scratch;
  posterior.save(scratch / "archive");
  const auto live = agrees(posterior, reference);
  return live ? agrees(load(scratch / "archive"), reference) : live;
}

TEST(Structure, APositionThatServesTwoOutputsIsExactOnEveryGrid) {
  for (std::int64_t points = 2; points <= 24; ++points) {
    auto c = around([](const Tensor& h, const Tensors&) { return h; }, {points, 3});
    c.forward = [inner = c.forward](const Tensors& in) {
      const auto u = inner(in);
      return torch::cat({u.slice(1, 0, -1), u.slice(1, 0, 1)}, 1);
    };
    EXPECT_TRUE(is_exact(c, fitted_on(c, exact_options()))) << points;
  }
}

TEST(Structure, RowsThatAffectEachOtherRunAloneWithAWarningEvenIfTheFirstDoNot) {
  auto c = around([](const Tensor& h, const Tensors& in) {
    const auto graph = in[0].select(1, 0).abs().to(torch::kLong);
    return h + torch::zeros({9, 4}, h.options()).index_add(0, graph, h).index_select(0, graph);
  });
  c.x[0].select(1, 0).copy_(torch::tensor({0, 1, 2, 3, 4, 5, 6, 7, 0}));
  c.x_test[0].select(1, 0).fill_(2);
  for (const auto batch_size : {2, 9}) {
    const auto posterior = fitted_on(c, exact_options(batch_size));
    EXPECT_TRUE(is_exact(c, posterior));
    EXPECT_THAT(messages_of(posterior) + messages_of(posterior, Message::Level::note), HasSubstr("runs alone"));
  }
  EXPECT_THAT(messages_of(fitted_on(c, exact_options(9))), HasSubstr("depends on the others in its batch"));
}

TEST(Structure, ARowsPlaceInItsBatchChangesNothingEvenIfOnlyLateRowsShowIt) {
  auto c = around([](const Tensor& h, const Tensors& in) {
    const auto places = torch::arange(h.size(0), h.options()).unsqueeze(1);
    return h + (places * (in[0].slice(1, 0, 1) > 5));
  });
  c.x[0][8][0] = 6;
  const auto posterior = fitted_on(c, exact_options(9));
  EXPECT_TRUE(is_exact(c, posterior));
  EXPECT_THAT(messages_of(posterior), HasSubstr("runs alone"));
}

TEST(Structure, ALayoutThatChangesWithTheBatchIsExact) {
  auto c = around([](const Tensor& h, const Tensors&) { return h.mean(1); }, {4, 3});
  c.forward = [body = c.net->children()[0], head = c.net->children()[1]](const Tensors& in) {
    const auto layer = [&](const Tensor& x) { return body->as<nn::Linear>()->forward(x).tanh(); };
    const auto h = in[0].size(0) == 4 ? layer(in[0].transpose(0, 1)).transpose(0, 1) : layer(in[0]);
    return head->as<nn::Linear>()->forward(h.mean(1));
  };
  EXPECT_TRUE(is_exact(c, fitted_on(c, exact_options(4))));
}

/// Only the last of its rows runs the layer "rare".
Case with_rare_branch() {
  torch::manual_seed(0);
  Case c{.likelihood = Likelihood::regression};
  auto rare = c.net->add("rare", nn::Linear(3, 3));
  auto head = c.net->add("head", nn::Linear(3, 1));
  c.forward = [=](const Tensors& in) mutable {
    const auto rows = (in[0].select(1, 0) > 5).nonzero().view(-1);
    return head(rows.numel() == 0 ? in[0] : in[0].index_add(0, rows, rare(in[0].index_select(0, rows)).sin()));
  };
  c.complete([](std::int64_t rows) {
    auto x = torch::randn({rows == 3 ? rows : 40, 3}, torch::kDouble);
    x[-1][0] = 6;
    return Tensors{x};
  });
  return c;
}

TEST(Structure, ALayerThatOnlyLaterRowsUseGetsItsKroneckerFactors) {
  const auto c = with_rare_branch();
  EXPECT_TRUE(is_exact(c, fitted_on(c, exact_options())));
  auto options = exact_options();
  options.structure = Structure::kron();
  auto reversed = c;
  reversed.x = {c.x[0].flip(0)};
  reversed.y = c.y.flip(0);
  const auto posterior = fitted_on(c, options);
  EXPECT_EQ(treatment_of(posterior, "rare.weight"), "linear kron");
  EXPECT_TRUE(is_close(precision_of(posterior), precision_of(fitted_on(reversed, options)), 1e-10));
}

TEST(Structure, StatisticsOfTheBatchAreRefusedWithTheRemedy) {
  const std::vector<Middle> norms{
      [](const Tensor& h, const Tensors&) { return torch::batch_norm(h, {}, {}, {}, {}, true, 0, 1e-5, false); },
      [](const Tensor& h, const Tensors&) { return h / h.std(torch::IntArrayRef(0)); },
      [](const Tensor& h, const Tensors&) { return h - h.mean(0); }};
  for (const auto& norm : norms) {
    const auto c = around(norm);
    EXPECT_TRUE(fails_with(ErrorCode::unsupported_network, {"statistics of its batch", "track_running_stats"},
                           [&] { fitted_on(c, exact_options()); }));
  }
}

/// No op shows it: the network's own code reads the batch's size.
Case with_rows_scaled_in_batches_of_five() {
  return around([](const Tensor& h, const Tensors&) { return h.size(0) == 5 ? 2 * h : h; });
}

TEST(Audit, AFitStartsAgainWithEachRowAloneWhenItsOutputsDiffer) {
  const auto c = with_rows_scaled_in_batches_of_five();
  const auto posterior = fitted_on(c, exact_options(5));
  EXPECT_TRUE(is_exact(c, posterior));
  EXPECT_THAT(messages_of(posterior), testing::ContainsRegex("audit found.*batch of 5.*started again"));
}

TEST(Audit, AFitOfDataThatComesOnceStopsWithTheCause) {
  const auto c = with_rows_scaled_in_batches_of_five();
  Laplace posterior(c.network(), exact_options(5));
  const Data once([&](const Data::Visitor& visit) { visit({.inputs = c.x, .targets = c.y}); }, {.repeatable = false});
  EXPECT_TRUE(fails_with(ErrorCode::unsupported_network, {"audit found", "only once", "batch size of 1"},
                         [&] { posterior.fit(once); }));
}

TEST(Audit, APredictionIsDoneAgainWhenItsOutputsDiffer) {
  auto c = with_rows_scaled_in_batches_of_five();
  auto options = exact_options(5);
  c.x = {c.x[0].slice(0, 0, 4)};
  c.y = c.y.slice(0, 0, 4);
  const auto posterior = fitted_on(c, options);
  EXPECT_THAT(messages_of(posterior), Not(HasSubstr("audit")));
  c.x_test = {torch::randn({5, 3}, torch::kDouble)};
  EXPECT_TRUE(is_exact(c, posterior));
}

/// The identity, whose backward pass hands each row the gradient of the one before it.
struct RollsGradients : torch::autograd::Function<RollsGradients> {
  static Tensor forward(torch::autograd::AutogradContext* /*context*/, const Tensor& x) { return x.clone(); }
  static Tensors backward(torch::autograd::AutogradContext* /*context*/, Tensors grads) {
    return {grads[0].roll(1, 0)};
  }
};

TEST(Audit, FindsABackwardPassThatMixesRows) {
  const auto c = around([](const Tensor& h, const Tensors&) { return RollsGradients::apply(h).square(); });
  const auto posterior = fitted_on(c, exact_options());
  EXPECT_TRUE(is_exact(c, posterior));
  EXPECT_THAT(messages_of(posterior), HasSubstr("backward pass mixes rows"));
}

TEST(Audit, SpreadsOverAFitAndIsCountedInTheArchive) {
  const Scratch scratch;
  const auto c = around([](const Tensor& h, const Tensors&) { return h; });
  const auto audited_in = [&](std::int64_t rows) {
    Laplace posterior(c.network(), exact_options(2));
    posterior.fit(torch::randn({rows, 3}, torch::kDouble), torch::randn({rows, 1}, torch::kDouble));
    posterior.save(scratch / "archive");
    const auto summary = load(scratch / "archive").summary();
    EXPECT_EQ(summary.batches, rows / 2);
    return summary.audited_batches;
  };
  const auto few = audited_in(20);
  EXPECT_GE(few, 1);
  EXPECT_GT(audited_in(20'000), few);
}

TEST(Parameters, AComplexOneAndAComplexViewCountAsTwoReals) {
  const auto filtered = [](const Tensor& spectrum) {
    return [=](const Tensor& h) { return at::fft_irfft(at::fft_rfft(h) * spectrum, 4); };
  };
  const auto pairs = torch::randn({3, 2}, torch::kDouble);
  Tensor real;
  auto viewed = around(
      [&](const Tensor& h, const Tensors&) { return real.defined() ? filtered(torch::view_as_complex(real))(h) : h; });
  real = viewed.net->register_parameter("filter", pairs.clone());
  const Reference reference(viewed, places_of(viewed));
  EXPECT_TRUE(is_stored_exactly(fitted_on(viewed, exact_options()), reference));

  const auto spectrum = torch::view_as_complex(pairs).clone().requires_grad_();
  auto complex = around([&](const Tensor& h, const Tensors&) { return filtered(spectrum)(h); });
  complex.net->register_parameter("filter", spectrum);
  complex.y = viewed.y;
  const auto posterior = fitted_on(complex, exact_options());
  EXPECT_EQ(posterior.summary().n_weights, reference.places.numel());
  EXPECT_TRUE(is_stored_exactly(posterior, reference));
}

TEST(Parameters, ABufferOnAParametersMemoryIsAConstant) {
  Tensor anchor;
  auto c =
      around([&](const Tensor& h, const Tensors& in) { return anchor.defined() ? h * in[0].matmul(anchor.t()) : h; });
  anchor = c.net->register_buffer("anchor", c.net->named_parameters()["body.weight"].detach());
  EXPECT_TRUE(is_stored_exactly(fitted_on(c, exact_options()), Reference(c, places_of(c))));
}

TEST(Parameters, TrainingTricksOfAnEmbeddingStayOutOfTheJacobian) {
  const auto with_tricks = [](bool tricks) {
    torch::manual_seed(0);
    Case c{.likelihood = Likelihood::regression};
    auto table = c.net->add("table", nn::Embedding(nn::EmbeddingOptions(3, 2).scale_grad_by_freq(tricks)));
    auto head = c.net->add("head", nn::Linear(2, 1));
    c.forward = [=](const Tensors& in) mutable { return head(table(in[0]).sin().sum(1)); };
    c.complete([](std::int64_t rows) { return Tensors{torch::randint(3, {rows, 6})}; });
    return c;
  };
  const auto plain = with_tricks(false);
  EXPECT_TRUE(is_exact(plain, fitted_on(with_tricks(true), exact_options())));
}

TEST(Parameters, ThoseCutOffFromTheGradientAreNamedWithTheCause) {
  const std::map<std::string, Middle> cuts{{"detach", [](const Tensor& h, const Tensors&) { return h.detach(); }},
                                           {"round", [](const Tensor& h, const Tensors&) { return (4 * h).round(); }}};
  for (const auto& [cause, middle] : cuts) {
    const auto warnings = messages_of(fitted_on(around(middle), exact_options()));
    EXPECT_THAT(warnings, testing::AllOf(HasSubstr("body.weight"), HasSubstr(cause), Not(HasSubstr("head."))));
  }
  const auto signed_root = around([](const Tensor& h, const Tensors&) { return h.sign() * (h.abs() + 1).sqrt(); });
  EXPECT_THAT(messages_of(fitted_on(signed_root, exact_options())), Not(HasSubstr("cut off")));
  const auto binarised = around([](const Tensor& h, const Tensors&) { return h.sign(); });
  EXPECT_THAT(messages_of(fitted_on(binarised, exact_options())), HasSubstr("cut off by sign"));
  const auto bridged = around([](const Tensor& h, const Tensors&) { return h + (h.round() - h).detach(); });
  EXPECT_THAT(messages_of(fitted_on(bridged, exact_options())), Not(HasSubstr("cut off")));
}

TEST(Parameters, AnIndexThatTheNetworkShiftsIsNamedByItsRowAndValue) {
  Case c;
  auto table = c.net->add("table", nn::Embedding(6, 3));
  c.forward = [=](const Tensors& in) mutable { return table(in[0] + 2).sum(1); };
  c.complete([](std::int64_t rows) { return Tensors{torch::randint(4, {rows, 5})}; });
  c.x[0][7][1] = 4;
  EXPECT_TRUE(fails_with(ErrorCode::invalid_data, {"row 7", "value 4", "adds 2", "0 to 5"},
                         [&] { fitted_on(c, {.weights = Weights::all()}); }));
}

/// Its layer "mix" sees every `step`-th token from the `first`.
class Padding : public testing::TestWithParam<std::pair<std::int64_t, std::int64_t>> {};

TEST_P(Padding, ChangesNoKroneckerPosteriorWhenAMaskMarksIt) {
  const auto seen = [first = GetParam().first, step = GetParam().second](const Tensor& tokens) {
    return tokens.slice(1, first, std::nullopt, step);
  };
  Case c;
  auto table = c.net->add("table", nn::Embedding(6, 4));
  auto mix = c.net->add("mix", nn::Linear(4, 4));
  auto head = c.net->add("head", nn::Linear(4, 2));
  c.forward = [=](const Tensors& in) mutable {
    const auto mask = seen(in[1]).unsqueeze(2);
    return head((mix(seen(table(in[0]))).tanh() * mask).sum(1) / mask.sum(1));
  };
  c.complete([](std::int64_t rows) {
    return Tensors{torch::randint(1, 6, {rows, 5}),
                   (torch::arange(5) <= torch::randint(1, 5, {rows, 1})).to(torch::kLong)};
  });
  const auto variance = [&](const Structure& structure, const std::string& mask, std::int64_t padding) {
    auto padded = c;
    padded.x = {torch::constant_pad_nd(c.x[0], {0, padding}), torch::constant_pad_nd(c.x[1], {0, padding})};
    const Options options{.weights = Weights::all(), .structure = structure, .prior_precision = 0.1, .mask = mask};
    return fitted_on(padded, options).predict(c.x_test).variance();
  };
  for (const auto& structure : {Structure::kron(), Structure::ekfac()}) {
    EXPECT_TRUE(is_close(variance(structure, "x1", 20), variance(structure, "x1", 0), 1e-8)) << structure.name();
  }
  EXPECT_FALSE(is_close(variance(Structure::kron(), "none", 20), variance(Structure::kron(), "none", 0), 1e-3));
  EXPECT_TRUE(
      fails_with(ErrorCode::invalid_argument, {"'pad'", "x0, x1"}, [&] { variance(Structure::kron(), "pad", 0); }));
}

INSTANTIATE_TEST_SUITE_P(Tokens, Padding, testing::Values(std::pair(0, 1), std::pair(1, 1), std::pair(0, 2)));

}  // namespace
}  // namespace laplace::test
