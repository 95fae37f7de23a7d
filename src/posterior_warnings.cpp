#include "api/posterior_warnings.h"

#include <algorithm>

#include "predictive/links.h"

namespace laplace::detail {
namespace {

/// The variance of each first row's largest logit stands for all of them, which takes one backward pass.
void warn_if_near_uniform(const Session& session, Notes& notes) {
  const auto& fit = session.fit;
  const auto accuracy = fit.correct / std::max(fit.labels, 1.0);
  const auto chance = 1 / static_cast<double>(has_independent_labels(fit.likelihood) ? 2 : fit.output.classes);
  if (fit.first_rows.empty() || !has_classes(fit.likelihood) || accuracy < (1 + chance) / 2) {
    return;
  }
  const auto& hyper = session.fitted.hyper;
  const auto posterior = session.posterior();
  const auto inputs = fit.inputs.adapt(fit.first_rows, session.runner, 0);
  auto context = session.context();
  double plain = 0;
  double spread = 0;
  for (std::int64_t row = 0; row < inputs.front().size(0); ++row) {
    Linearization linearization(context, take_rows(inputs, row, 1));
    const auto logits = linearization.output()[0][0];
    auto direction = at::zeros_like(linearization.output());
    direction[0][0].scatter_(0, logits.argmax(0, /*keepdim=*/true), 1);
    const auto lead = [&](const Tensor& values) {
      return confidence_of(fit.likelihood, probabilities(fit.likelihood, values)).mean().item<double>() - chance;
    };
    linearization.pull_back(Cotangents::dense(direction.unsqueeze(2), true), [&](const Jacobian& jacobian) {
      const auto variance = posterior->variance(jacobian, unscaled).flatten();
      plain += lead(logits);
      spread += lead(hyper.exponent * link_logits(Link::probit, {.mean = logits, .variance = variance}, {}));
    });
  }
  if (spread < 0.3 * plain) {
    notes.warn(
        "the network is right on {:.0f}% of its training data, but the posterior's predictions for it are near "
        "uniform under this prior; tuning on held-out data mends that, as may a higher prior precision or the last "
        "layer alone",
        100 * accuracy);
  }
}

}  // namespace

void warn_of_posterior(const Session& session, Notes& notes) {
  if (const auto rounding = session.fit.curvature->rounding() * session.fitted.scale();
      rounding > std::ranges::min(session.fitted.hyper.prior.per_piece)) {
    notes.warn(
        "float32 rounding in the curvature, about {:.1g}, outweighs the prior precision, so variances may be wrong by "
        "a large factor; give a higher prior precision, or use a float64 network, or the gp structure",
        rounding);
  }
  warn_if_near_uniform(session, notes);
}

}  // namespace laplace::detail
