#pragma once

#include <deque>
#include <optional>
#include <span>

#include <laplace/evaluation.h>
#include <laplace/options.h>

#include <cstdint>
#include <utility>
#include <vector>

#include "likelihood/loss.h"

namespace laplace::detail {

/// The chance that an unfamiliar example's doubt exceeds a familiar one's, with ties counting half. Only the familiar
/// doubts are kept, and past `most_kept` of them an even share.
class DoubtRanking {
 public:
  explicit DoubtRanking(std::size_t most_kept) : most_kept_(most_kept) {}

  /// All of these come before the first unfamiliar one.
  void add_familiar(std::span<const double> doubts);
  void add_unfamiliar(std::span<const double> doubts);

  /// Nothing without unfamiliar examples.
  [[nodiscard]] std::optional<double> area_under_roc() const;
  /// One in this many familiar examples counts.
  [[nodiscard]] std::int64_t stride() const { return stride_; }

 private:
  std::size_t most_kept_;
  std::deque<double> familiar_;
  std::int64_t seen_ = 0;
  std::int64_t stride_ = 1;
  double wins_ = 0;
  double unfamiliar_ = 0;
};

/// Scores one predictor, a batch at a time.
class Scorer {
 public:
  /// It ranks examples for the AUROC in at most `ranking_bytes`, which are 0 if no unfamiliar ones will come.
  Scorer(Likelihood likelihood, double ranking_bytes);

  [[nodiscard]] const DoubtRanking& ranking() const { return ranking_; }

  void add(const Forecast& forecast, const Targets& targets);
  void add_unfamiliar(const Forecast& forecast);
  /// Throws invalid_data if no term had a target.
  [[nodiscard]] Scores finish() const;

 private:
  void add_classes(const Forecast& forecast, const Targets& targets);
  void add_regression(const Forecast& forecast, const Targets& targets);
  void add_points(const Tensor& doubts, const Tensor& errors);
  [[nodiscard]] std::vector<double> example_doubts(const Forecast& forecast) const;
  void draw_errors(Scores& scores) const;

  Likelihood likelihood_;
  double terms_ = 0;
  double values_ = 0;  // labels, or a regression's target values
  double nll_ = 0;
  double squared_error_ = 0;
  Tensor bins_;             // [3, 15]: the count, confidence and hits in each bin of confidence
  Tensor unfamiliar_bins_;  // [15]
  Tensor covered_;          // how many targets lie in each central interval
  bool ranks_;
  DoubtRanking ranking_;
  // (doubt, error) of every stride_-th value, for the curves alone: the scores count every one.
  std::vector<std::pair<double, double>> points_;
  std::int64_t stride_ = 1;
  std::int64_t points_seen_ = 0;
};

}  // namespace laplace::detail
