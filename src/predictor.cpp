#include "api/predictor.h"

#include <utility>

#include "api/validation.h"
#include "core/parallel.h"
#include "fit/finite_watch.h"
#include "posterior/sampled.h"
#include "predictive/links.h"

namespace laplace::detail {

namespace {

/// Trying other priors makes the variances of one piece's weights for each of them, unless that piece is a head.
double trial_bytes(const Fit& fit, Multipliers multipliers) {
  const auto& largest = *std::ranges::max_element(fit.selection->pieces, {}, &Piece::count);
  return 8 * static_cast<double>(largest.count()) * static_cast<double>(largest.in_last_layer ? 2 : multipliers.size());
}

}  // namespace

Targets Prepared::targets(Likelihood likelihood, const Shape& shape) const {
  return read_targets(likelihood,
                      {.values = slice.batch.targets,
                       .form = context.runner.form(),
                       .output_shape = shape,
                       .first_row = slice.first_row},
                      at::kCPU);
}

Job session_job(const Session& session, std::string_view stage, const Demand& demand, std::optional<std::int64_t> rows,
                std::function<Delivery(const Prepared&)> work) {
  const auto& fit = session.fit;
  const auto schedule = [&session, &fit, demand, rows, warned = std::make_shared<bool>(false)](const Slice& sample) {
    const auto cost = fit.cost(session.runner, sample.batch.inputs, sample.first_row);
    if (!std::exchange(*warned, true)) {
      Notes notes(session.execution.on_message);
      warn_if_slow(cost, demand, rows, session.runner.device(),
                   "a fit of the last layer alone needs none, if that layer gives the output", notes);
    }
    return plan_schedule(cost, demand, session.runner, session.execution);
  };
  const auto contexts = std::make_shared<std::vector<Linearization::Context>>(available_threads(), session.context());
  const auto run = [&session, &fit, demand, contexts, work = std::move(work)](const Slice& slice) {
    auto& context = (*contexts)[slice.worker];
    context.bytes = slice.bytes;
    context.gradient_bytes = demand.gradient_bytes;
    context.differentiable = demand.differentiable;
    const auto inputs = fit.inputs.adapt(slice.batch.inputs, session.runner, slice.first_row, demand.differentiable);
    return work({.context = context, .inputs = inputs, .slice = slice});
  };
  return {.stage = stage, .schedule = schedule, .work = run};
}

Job moments_job(const Session& session, const std::shared_ptr<const Posterior>& posterior, std::string_view stage,
                std::optional<std::int64_t> rows, Multipliers multipliers, bool with_covariance, bool differentiable,
                std::function<Delivery(const Prepared&, const Moments&)> use) {
  const auto root = posterior->covariance_root();
  const auto draws = root.defined() ? root.size(0) : 0;
  const auto classes = session.runner.form().classes;
  const auto values = static_cast<double>(classes) * static_cast<double>(with_covariance ? 2 * classes : 1);
  const Demand demand{.cotangents = classes,
                      .takes_head = posterior->takes_head(),
                      .group = with_covariance && draws == 0 ? classes : 1,
                      .gradient_bytes = posterior->column_bytes(),
                      .head_bytes = posterior->column_bytes() * static_cast<double>(classes) / 2,
                      .term_bytes = (8 * values * static_cast<double>(multipliers.size() + 2)) +
                                    (24 * static_cast<double>(classes * draws)),
                      .worker_bytes = multipliers.size() > 1 ? trial_bytes(session.fit, multipliers) : 0,
                      .differentiable = differentiable,
                      .vectors = draws};
  return session_job(session, stage, demand, rows, [=, use = std::move(use)](const Prepared& batch) {
    const auto moments = predict_moments(batch.context, *posterior, batch.inputs, multipliers, with_covariance);
    FiniteWatch watch;
    watch.observe(batch.inputs, moments.mean + moments.variance[0], batch.slice.first_row);
    watch.check();
    return use(batch, moments);
  });
}

Job prediction_job(const Session& session, std::string_view stage, std::optional<std::int64_t> rows,
                   const PredictOptions& options, std::function<Delivery(const Prepared&, Predicted)> use) {
  validate(options, session.fit.likelihood);
  const auto likelihood = session.likelihood();
  const auto& hyper = session.fitted.hyper;
  const auto link = session.link(options.link.value_or(hyper.link));
  const auto exponent = link == session.link(hyper.link) ? hyper.exponent : 1;
  const auto noise = has_noise(likelihood) ? session.fitted.noise_variance().to(session.runner.options()) : Tensor();
  const auto finish = [=, use = std::move(use)](const Prepared& batch, const Moments& moments) {
    const auto covariance = moments.covariance.defined() ? moments.covariance[0] : Tensor();
    Predicted result{.likelihood = likelihood,
                     .form = batch.context.runner.form(),
                     .shape = moments.shape,
                     .mean = moments.mean,
                     .variance = moments.variance[0],
                     .covariance = options.covariance ? covariance : Tensor(),
                     .noise_variance = noise};
    if (has_classes(likelihood)) {
      const LogitGaussian gaussian{.likelihood = likelihood,
                                   .mean = result.mean.flatten(0, 1),
                                   .variance = result.variance.flatten(0, 1),
                                   .covariance = covariance.defined() ? covariance.flatten(0, 1) : covariance};
      const Draws draws{.count = options.mc_samples, .seed = options.seed};
      const auto logits = link_logits(link, gaussian, draws).reshape(result.mean.sizes());
      result.logits = exponent == 1 ? logits : logits * exponent;
      if (options.mutual_information) {
        result.mutual_information = mutual_information(gaussian, draws).unflatten(0, {result.mean.size(0), -1});
      }
    }
    return use(batch, std::move(result));
  };
  const bool with_covariance =
      options.covariance || needs_covariance(options.mutual_information ? Link::mc : link, likelihood);
  auto posterior = session.posterior();
  if (options.weight_samples > 0 && !posterior->covariance_root().defined()) {
    posterior = sampled_posterior(session.sampled_offsets(options.weight_samples, options.seed));
  }
  const auto variances = static_cast<double>(rows.value_or(0)) * static_cast<double>(session.runner.form().classes);
  if (auto faster = with_covariance ? nullptr : posterior->for_many(variances, session.budget() / 4)) {
    posterior = std::move(faster);
  }
  return moments_job(session, posterior, stage, rows, unscaled, with_covariance, options.differentiable, finish);
}

Job job_for_any_examples(Session& session, const std::function<Job()>& make) {
  if (!is_on_pairs(session.fit.likelihood)) {
    return make();
  }
  const auto job = std::make_shared<Job>();
  const auto schedule = [&session, make, job](const Slice& sample) {
    if (!job->schedule) {
      session.runner.take_pairs(session.fit.inputs.holds_pairs(sample.batch.inputs));
      *job = make();
    }
    return job->schedule(sample);
  };
  return {.stage = "predict", .schedule = schedule, .work = [job](const Slice& slice) { return job->work(slice); }};
}

Predicted join_predictions(const std::vector<Predicted>& parts) {
  auto result = parts.front();
  for (const auto field : {&Predicted::mean, &Predicted::variance, &Predicted::covariance, &Predicted::logits,
                           &Predicted::mutual_information}) {
    if ((result.*field).defined()) {
      Tensors tensors(parts.size());
      std::ranges::transform(parts, tensors.begin(), field);
      result.*field = join(tensors, 0);
    }
  }
  result.shape[0] = result.mean.size(0);
  return result;
}

}  // namespace laplace::detail
