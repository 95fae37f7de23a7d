#include <cmath>
#include <utility>

#include "linalg/linalg.h"
#include "posterior/sampled/sampled.h"

namespace laplace::detail {
namespace {

class SampledPosterior : public Posterior {
 public:
  explicit SampledPosterior(const Tensor& draws) : root_(draws / std::sqrt(draws.size(0))) {}

  [[nodiscard]] at::Device device() const override { return root_.device(); }
  [[nodiscard]] Tensor covariance_root() const override { return root_; }

  [[nodiscard]] Tensor variance(const Jacobian& jacobian, Multipliers /*multipliers*/) const override {
    return jacobian.times(root_).square().sum(2).unsqueeze(0);
  }

  [[nodiscard]] Tensor covariance(const Jacobian& jacobian, std::int64_t group, double /*multiplier*/) const override {
    const auto runs = jacobian.times(root_).reshape({-1, group, root_.size(0)});
    return linalg::matmul(runs, runs.mT());
  }

  [[nodiscard]] double column_bytes() const override {
    return 3.0 * static_cast<double>(root_.size(0) * root_.element_size());
  }

  [[nodiscard]] Tensor times_root(const Tensor& noise) const override {
    return linalg::matmul(noise.to(root_.options()), root_);
  }

  [[nodiscard]] Tensor solve(const Tensor& vectors) const override {
    return times_root(linalg::matmul(vectors.to(root_.options()), root_.t()));
  }

  [[nodiscard]] Tensor squared_norms(const Tensor& /*vectors*/) const override {
    fail(ErrorCode::invalid_argument,
         "the sampled structure has draws but no precision, so no density and no penalty; use another structure");
  }

 private:
  Tensor root_;
};

class SampledCurvature : public FittedCurvature {
 public:
  SampledCurvature(Sampling sampling, std::shared_ptr<const Selection> selection)
      : sampling_(std::move(sampling)), selection_(std::move(selection)) {}

  [[nodiscard]] const Hyperprior* drawn_under() const override { return &sampling_.drawn_under; }
  [[nodiscard]] bool is_drawn_near(const Hyperprior& other) const override {
    return other.distance_to(sampling_.drawn_under, sampling_.determined) <=
           1.01 * tuning_tolerance(sampling_.draws.size(0));
  }

  /// The draws give the slope at one point. Around it, the count of determined weights is taken to grow with the root
  /// of the scale: the true power lies between 0 and 1, so the optimum of this model is always closer to the true one.
  [[nodiscard]] LogDet log_det(const std::vector<std::int64_t>& groups, std::span<const double> t) const override {
    const auto& drawn = sampling_.drawn_under;
    std::vector<double> steps;
    for (std::size_t i = 0; i < groups.size(); ++i) {
      steps.push_back(t[groups[i]] - std::log(drawn.scale / drawn.prior.per_block[i]));
    }
    const auto grown = sampling_.determined * (at::tensor(steps, at::kDouble) / 2).exp();
    const auto slopes = at::zeros({std::ssize(t)}, at::kDouble).index_add_(0, at::tensor(groups), grown).clamp_min_(0);
    return {.value = 2 * slopes.sum().item<double>(), .gradient = slopes, .hessian = (slopes / 2).diag()};
  }

  [[nodiscard]] double log_det(const Precision& prior, double scale) const override {
    const auto factor = scale / std::exp(prior.mean_log(*selection_));
    return ((sampling_.nodes * factor).log1p() * sampling_.counts).sum().item<double>();
  }

  /// A precision that is a multiple of the one that was drawn from has the same draws, scaled.
  [[nodiscard]] std::shared_ptr<const Posterior> posterior(const Precision& /*prior*/, double scale,
                                                           at::TensorOptions options) const override {
    return sampled_posterior(sampling_.draws.to(options) * std::sqrt(sampling_.drawn_under.scale / scale));
  }

  [[nodiscard]] Tensor eigenvalues() const override {
    const auto [nodes, order] = sampling_.nodes.sort(0, /*descending=*/true);
    const auto ends =
        sampling_.counts.index_select(0, order).cumsum(0).round().clamp_max(selection_->count()).to(at::kLong);
    return nodes.to(at::kFloat).repeat_interleave(ends - at::cat({at::zeros({1}, at::kLong), ends.slice(0, 0, -1)}));
  }

  [[nodiscard]] Record store() const override {
    Record record;
    record.put_part("under", sampling_.drawn_under.store());
    record.put("draws", sampling_.draws);
    record.put("determined", sampling_.determined);
    record.put("nodes", sampling_.nodes);
    record.put("counts", sampling_.counts);
    return record;
  }

 private:
  Sampling sampling_;
  std::shared_ptr<const Selection> selection_;
};

}  // namespace

std::shared_ptr<const Posterior> sampled_posterior(const Tensor& draws) {
  return std::make_shared<SampledPosterior>(draws);
}

std::shared_ptr<const FittedCurvature> sampled_curvature(Sampling sampling,
                                                         std::shared_ptr<const Selection> selection) {
  return std::make_shared<SampledCurvature>(std::move(sampling), std::move(selection));
}

std::shared_ptr<const FittedCurvature> read_sampled(const Record& record, std::shared_ptr<const Selection> selection) {
  const auto& nodes = record.tensor("nodes", {-1}, 0);
  Sampling sampling{
      .drawn_under = Hyperprior::read(record.part("under"), *selection),
      .draws = record.tensor("draws", {-1, selection->count()}, -DBL_MAX),
      .determined = record.tensor("determined", {std::ssize(selection->parameter_blocks)}, -DBL_MAX).to(at::kDouble),
      .nodes = nodes.to(at::kDouble),
      .counts = record.tensor("counts", nodes.sizes(), 0).to(at::kDouble)};
  return sampled_curvature(std::move(sampling), std::move(selection));
}

}  // namespace laplace::detail
