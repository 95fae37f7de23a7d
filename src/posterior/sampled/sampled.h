#pragma once

#include <algorithm>
#include <cmath>
#include <memory>

#include "posterior/estimator.h"

/// A posterior that is known only by draws from it.
namespace laplace::detail {

/// What a sampled fit finds. All is on the CPU.
struct Sampling {
  Hyperprior drawn_under{};
  Tensor draws{};       ///< [K, |θ|], less the trained weights.
  Tensor determined{};  ///< For each piece, an estimate of how many of its weights the data determine: float64.
  /// A quadrature for the eigenvalues of S H S, where S² is the prior's geometric mean over the prior: about
  /// `counts[i]` of them lie near `nodes[i]`. Both float64.
  Tensor nodes{};
  Tensor counts{};
};

/// The relative standard error of a variance from this many draws. The other errors are kept well below it.
inline double sampling_error(std::int64_t draws) {
  return std::sqrt(2.0 / static_cast<double>(draws));
}

/// How near to the evidence's optimum tuning must come, as a Hyperprior::distance_to.
inline double tuning_tolerance(std::int64_t draws) {
  return std::max(0.01, 0.2 * sampling_error(draws));
}

/// The first pass. The same random sums of cotangents give the data's part of each draw's right-hand side, as "noise",
/// and through `rough` an estimate of the preconditioner, under "rough".
std::unique_ptr<Estimator> noise_estimator(const FitSetup& setup, std::unique_ptr<Estimator> rough);

Footprint sampled_footprint(const FitSetup& setup);
std::unique_ptr<Fitter> sampled_fitter(const FitSetup& setup);

std::shared_ptr<const FittedCurvature> sampled_curvature(Sampling sampling, std::shared_ptr<const Selection> selection);
std::shared_ptr<const FittedCurvature> read_sampled(const Record& record, std::shared_ptr<const Selection> selection);

/// The Gaussian whose covariance is the second moment of `draws` [K, |θ|].
std::shared_ptr<const Posterior> sampled_posterior(const Tensor& draws);

}  // namespace laplace::detail
