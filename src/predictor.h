#pragma once

#include <functional>
#include <string_view>

#include "api/predicted.h"
#include "api/state.h"
#include "curvature/likelihoods/loss.h"
#include "predictive/moments.h"

namespace laplace::detail {

/// A batch in the network's own form.
struct Prepared {
  Linearization::Context& context;
  const Tensors& inputs;
  const Slice& slice;

  /// Its targets, on the CPU, for an output of this shape.
  [[nodiscard]] Targets targets(Likelihood likelihood, const Shape& shape) const;
};

/// A job that runs `work` on batches that are sized for `demand`. It refers to the session.
Job session_job(const Session& session, std::string_view stage, const Demand& demand, std::optional<std::int64_t> rows,
                std::function<Delivery(const Prepared&)> work);

/// A job that finds each batch's moments, checks that they are finite, and hands them to `use`.
Job moments_job(const Session& session, const std::shared_ptr<const Posterior>& posterior, std::string_view stage,
                std::optional<std::int64_t> rows, Multipliers multipliers, bool with_covariance, bool differentiable,
                std::function<Delivery(const Prepared&, const Moments&)> use);

/// A job that makes each batch's prediction. `use` runs on a worker too.
Job prediction_job(const Session& session, std::string_view stage, std::optional<std::int64_t> rows,
                   const PredictOptions& options, std::function<Delivery(const Prepared&, Predicted)> use);

/// A job for data that may hold single items or pairs: the first rows settle which, and `make` then gives the job.
Job job_for_any_examples(Session& session, const std::function<Job()>& make);

/// One prediction with the rows of all.
Predicted join_predictions(const std::vector<Predicted>& parts);

}  // namespace laplace::detail
