#pragma once

#include <functional>
#include <string_view>

#include "api/prediction/predicted.h"
#include "api/state.h"
#include "likelihood/loss.h"
#include "predictive/moments.h"

namespace laplace::detail {

/// A batch in the network's own form.
struct Prepared {
  Linearization::Context& context;
  const Tensors& inputs;
  const Slice& slice;

  /// Linearization::for_each with no weights chosen, for work that needs only the network's output.
  void for_each_output(const std::function<void(const Linearization&)>& visit) const;

  /// Its targets, on the CPU, for an output of this shape.
  [[nodiscard]] Targets targets(Likelihood likelihood, const Shape& shape) const;
};

/// The rows that a job will see, for its progress and for its notice of a long wait.
struct Workload {
  std::string_view stage;
  std::optional<std::int64_t> rows{};
  bool can_be_sharded = false;

  static Workload of(std::string_view stage, const Data::Description& data) {
    return {.stage = stage, .rows = data.rows, .can_be_sharded = stage == "predict" && data.shard.count == 1};
  }
};

/// What a job does with examples of one cost.
struct Plan {
  Demand demand{};
  std::string_view to_shorten{};  ///< Advice, if there is better than to share the rows out.
};

/// A job that runs `work` on batches that are sized for its plan. It refers to the session.
Job session_job(const Session& session, const Workload& workload, std::function<Plan(const Cost&)> plan,
                std::function<Delivery(const Prepared&)> work);
/// The same with one demand, whatever the examples cost.
Job session_job(const Session& session, const Workload& workload, const Demand& demand,
                std::function<Delivery(const Prepared&)> work);

/// Which moments a job is to find.
struct MomentsWanted {
  std::shared_ptr<const Posterior> posterior{};
  std::shared_ptr<const FastMoments> fast{};  ///< Of that posterior; null for exact moments.
  Multipliers multipliers = unscaled;
  Link link = Link::probit;
  bool covariance = false;
  bool mutual_information = false;
  bool differentiable = false;
  bool shortlists = false;  ///< Of each term's shortlist alone. The batches then need their targets.
};

/// A job that finds each batch's moments, checks that they are finite, and hands them to `use`.
Job moments_job(const Session& session, const Workload& workload, const MomentsWanted& wanted,
                std::function<Delivery(const Prepared&, const Moments&)> use);

/// A job that makes each batch's prediction. `use` runs on a worker too.
Job prediction_job(const Session& session, const Workload& workload, const PredictOptions& options,
                   std::function<Delivery(const Prepared&, Predicted)> use);

/// A job for data that may hold single items or pairs: the first rows settle which, and `make` then gives the job.
Job job_for_any_examples(Session& session, const std::function<Job()>& make);

}  // namespace laplace::detail
