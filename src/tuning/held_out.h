#pragma once

#include <laplace/options.h>

#include <vector>

#include <functional>

#include "core/notes.h"
#include "likelihood/loss.h"
#include "predictive/links.h"
#include "predictive/moments.h"

namespace laplace::detail {

/// What held-out tuning changes, relative to the posterior that made the predictions.
struct Adjustment {
  double prior_factor = 1;
  double noise_factor = 1;
  double exponent = 1;
};

/// Predictions for held-out data under a grid of prior precisions, from which those for any other follow by
/// interpolation. The network runs once, however many candidates the search tries.
class HeldOut {
 public:
  struct Setup {
    Likelihood likelihood = Likelihood::classification;
    Link link = Link::probit;
    bool tunes_prior = true;
    bool tunes_noise = false;
    bool prior_follows_noise = false;  ///< The precision can only be scaled as a whole.
    double sigma_power = 2;
    Tensor noise_variance{};       ///< In regression: float64 [1] or [C].
    double memory = 0;             ///< Bytes.
    bool could_shortlist = false;  ///< With --fast, which was not given.
    Tensor log_counts{};           ///< LogitGaussian::log_counts, if the moments are those of shortlists.
  };

  explicit HeldOut(Setup setup);

  /// The grid, to be passed to predict_moments.
  [[nodiscard]] Multipliers multipliers() const { return multipliers_; }
  /// Throws too_large.
  void add(const Moments& moments, const Targets& targets);
  /// Throws invalid_data if no term had a target.
  [[nodiscard]] Adjustment tune(Notes& notes);

 private:
  [[nodiscard]] LogitGaussian gaussian_at(double log_multiplier) const;
  [[nodiscard]] double nll(const Tensor& values, const Tensor& variance = {}) const;
  [[nodiscard]] Tensor counted(const Tensor& logits) const;
  [[nodiscard]] double best_exponent(const Tensor& logits) const;
  [[nodiscard]] std::int64_t count_errors() const;
  [[nodiscard]] Adjustment match_network(const std::function<Tensor(double)>& logits_at) const;
  [[nodiscard]] Adjustment tune_classes(Notes& notes) const;
  [[nodiscard]] Adjustment tune_regression(Notes& notes) const;

  Setup setup_;
  std::vector<double> multipliers_;
  double bytes_ = 0;
  std::vector<Tensors> batches_;  // each holds what follows, for its kept terms
  Tensor mean_;                   // [n, C]
  Tensor log_variance_;           // [M, n, C]
  Tensor covariance_;             // [M, n, C, C], if the link needs it
  Targets targets_;               // as one example with n terms
};

}  // namespace laplace::detail
