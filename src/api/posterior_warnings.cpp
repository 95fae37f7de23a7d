#include "api/posterior_warnings.h"

#include <algorithm>

#include "predictive/links.h"
#include "predictive/moments.h"

namespace laplace::detail {
namespace {

/// The first term of each of the fit's first rows: the network's logits, and those that the posterior's link gives.
struct FirstLogits {
  Tensor plain;
  Tensor linked;
};

/// Beyond a last layer of few classes, the variance of each row's largest logit stands for all of them, which takes one
/// backward pass.
FirstLogits first_logits(const Session& session) {
  constexpr std::int64_t most_exact_classes = 32;
  const auto& fit = session.fit;
  const auto& hyper = session.fitted.hyper;
  const auto posterior = session.posterior();
  const auto inputs = fit.inputs.adapt(fit.first_rows, session.runner, 0);
  Linearization::Context context{.runner = session.runner, .selection = *fit.selection};
  Tensors plain;
  Tensors linked;
  for (std::int64_t row = 0; row < inputs.front().size(0); ++row) {
    Linearization linearization(context, take_rows(inputs, row, 1));
    const auto logits = plain.emplace_back(linearization.output()[0].slice(0, 0, 1));
    auto head = posterior->takes_head() && logits.size(1) <= most_exact_classes ? linearization.head() : std::nullopt;
    if (head) {
      head->rows = 1;
      head->a = head->a.defined() ? head->a.slice(0, 0, 1) : Tensor();
      const auto covariance = posterior->head_covariance(*head, 1);
      const LogitGaussian gaussian{.likelihood = fit.likelihood,
                                   .mean = logits,
                                   .variance = covariance.diagonal(0, 1, 2),
                                   .covariance = covariance};
      linked.push_back(link_logits(hyper.link, gaussian, {.count = 200}));
      continue;
    }
    auto direction = at::zeros_like(linearization.output());
    direction[0].slice(0, 0, 1).scatter_(1, logits.argmax(1, /*keepdim=*/true), 1);
    linearization.pull_back(Cotangents::dense(direction.unsqueeze(2), true), [&](const Jacobian& jacobian) {
      const auto variance = posterior->variance(jacobian, unscaled).flatten();
      linked.push_back(link_logits(Link::probit, {.mean = logits, .variance = variance}, {}));
    });
  }
  return {.plain = at::cat(plain), .linked = hyper.exponent * at::cat(linked)};
}

void warn_if_too_unsure(const Session& session, Notes& notes) {
  constexpr double flawless = 0.99;
  constexpr double noticeable_loss = 0.04;
  const auto& fit = session.fit;
  const auto accuracy = fit.correct / std::max(fit.labels, 1.0);
  const auto chance = 1 / static_cast<double>(has_independent_labels(fit.likelihood) ? 2 : fit.output.classes);
  if (accuracy < (1 + chance) / 2) {
    return;
  }
  const auto logits = first_logits(session);
  const auto plain = confidence_of(fit.likelihood, probabilities(fit.likelihood, logits.plain));
  const auto linked = confidence_of(fit.likelihood, probabilities(fit.likelihood, logits.linked));
  const auto mean = [](const Tensor& values) { return values.mean().item<double>(); };
  const bool is_held_out = session.fitted.hyper.tuned_by == "validation";
  const auto* remedy = is_held_out ? "check that the held-out rows are like the training rows"
                                   : "tune on held-out data, with --validation, or give a higher prior precision";
  if (mean(linked) - chance < 0.3 * (mean(plain) - chance)) {
    notes.warn(
        "the network is right on {:.0f}% of its training data, but the posterior's predictions for it are near "
        "uniform under this prior; {}{}",
        100 * accuracy, remedy, fit.is_head || is_held_out ? "" : ", or choose the last layer alone");
  } else if (!is_held_out && accuracy >= flawless && mean(plain.log() - linked.log()) > noticeable_loss) {
    notes.warn(
        "the network is right on {:.0f}% of its training data, and {:.1f}% sure on the first rows, but the posterior "
        "is "
        "only {:.0f}% sure there. Classes that lie far apart leave the weights' scale open, so if new rows are as easy "
        "it will score worse than the network; {}",
        100 * accuracy, 100 * mean(plain), 100 * mean(linked), remedy);
  }
}

/// The probit link scales each logit by its own variance, and so turns a constant that a softmax ignores into
/// differences.
void warn_of_offset(const Session& session, Notes& notes) {
  const auto& fit = session.fit;
  if (session.fitted.hyper.link != Link::probit || !has_one_class(fit.likelihood)) {
    return;
  }
  const auto inputs =
      fit.inputs.adapt(take_rows(fit.first_rows, 0, fit.output.classes > 1000 ? 1 : INT32_MAX), session.runner, 0);
  const auto logits = fit.output.to_terms(session.runner.run(inputs)).flatten(0, 1).to(at::kCPU, at::kDouble);
  const auto [deviations, offsets] = at::std_mean(logits, at::IntArrayRef(1));
  const auto offset = offsets.median().item<double>();
  if (std::abs(offset) > 3 + (2 * deviations.median().item<double>())) {
    notes.warn(
        "the network's logits share an offset of about {:.0f}, which a softmax ignores but the probit link does not, "
        "so "
        "the probabilities and even the likeliest class can be wrong; use --link centred, or Link::centred, which is "
        "unaffected",
        offset);
  }
}

}  // namespace

void warn_of_posterior(const Session& session, Notes& notes) {
  if (const auto rounding = session.fit.curvature->rounding() * session.fitted.scale();
      rounding > std::ranges::min(session.fitted.hyper.prior.per_block)) {
    notes.warn(
        "float32 rounding in the curvature, about {:.1g}, outweighs the prior precision, so variances may be wrong by "
        "a large factor; give a higher prior precision, or use a float64 network, or the gp structure",
        rounding);
  }
  if (!session.fit.first_rows.empty() && has_classes(session.fit.likelihood)) {
    warn_if_too_unsure(session, notes);
    warn_of_offset(session, notes);
  }
}

}  // namespace laplace::detail
