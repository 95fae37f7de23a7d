#pragma once

#include <laplace/evaluation.h>
#include <laplace/options.h>

#include <cstdint>
#include <utility>
#include <vector>

#include "curvature/likelihoods/loss.h"

namespace laplace::detail {

/// The chance that a random one of `high` exceeds a random one of `low`, with ties counting half.
double area_under_roc(std::vector<double> low, const std::vector<double>& high);

/// Scores one predictor, a batch at a time.
class Scorer {
 public:
  explicit Scorer(Likelihood likelihood);

  void add(const Forecast& forecast, const Targets& targets);
  void add_unfamiliar(const Forecast& forecast);
  /// Throws invalid_data if no term had a target.
  [[nodiscard]] Scores finish() const;

 private:
  void add_classes(const Forecast& forecast, const Targets& targets);
  void add_regression(const Forecast& forecast, const Targets& targets);
  void add_points(const Tensor& doubts, const Tensor& errors);
  void add_example_doubts(std::vector<double>& doubts, const Forecast& forecast) const;
  void draw_errors(Scores& scores) const;

  Likelihood likelihood_;
  double terms_ = 0;
  double values_ = 0;  // labels, or a regression's target values
  double nll_ = 0;
  double squared_error_ = 0;
  Tensor bins_;             // [3, 15]: the count, confidence and hits in each bin of confidence
  Tensor unfamiliar_bins_;  // [15]
  Tensor covered_;          // how many targets lie in each central interval
  std::vector<double> doubts_;
  std::vector<double> unfamiliar_doubts_;
  // (doubt, error) of every stride_-th value, for the curves alone: the scores count every one.
  std::vector<std::pair<double, double>> points_;
  std::int64_t stride_ = 1;
  std::int64_t points_seen_ = 0;
};

}  // namespace laplace::detail
