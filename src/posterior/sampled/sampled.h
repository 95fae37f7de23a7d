#pragma once

#include <algorithm>
#include <cmath>
#include <memory>

#include "posterior/estimator.h"

/// The `sampled` structure: K samples from the linearised posterior, with no approximation to the form of the curvature
/// H (Antorán et al., 2023). With the prior precision D and P = scale · H + D, each sample z [|θ|] solves
///
///   P z = √scale · Σ Jᵀ Λ^½ ε + D^½ ε′,   for standard normal ε and ε′,
///
/// where J is an output vector's Jacobian and Λ the loss's curvature in it. The right side has covariance P, so z has
/// covariance P⁻¹, and a predictive variance is the mean of (J z)². BlockSolver takes one pass over the data for each
/// step. The prior and the noise are tuned between steps, because the samples hold only for the values they were drawn
/// under.
namespace laplace::detail {

/// The result of a `sampled` fit. All tensors are on the CPU.
struct Sampling {
  Hyperprior drawn_under{};  ///< The prior and the noise for which the samples hold.
  Tensor draws{};            ///< [K, |θ|]: the samples, as offsets from the trained weights.
  Tensor determined{};  ///< float64: for each parameter block, the effective number of weights that the data determine.
  /// The estimated spectrum of S H S, where S² is the prior precision's geometric mean divided by the prior precision:
  /// about `counts[i]` eigenvalues lie near `nodes[i]`. Both are float64.
  Tensor nodes{};
  Tensor counts{};
};

/// Relative standard error of a variance estimated from this many samples. The solver's and the tuning's tolerances are
/// fractions of it.
inline double sampling_error(std::int64_t draws) {
  return std::sqrt(2.0 / static_cast<double>(draws));
}

/// How close to the evidence's optimum the prior and the noise must come, measured by Hyperprior::distance_to.
inline double tuning_tolerance(std::int64_t draws) {
  return std::max(0.01, 0.2 * sampling_error(draws));
}

/// The sums of the first pass, which backpropagates K random combinations of the loss's root.
struct NoiseSums : CurvatureSums {
  NoiseSums(const FitSetup& setup, const Fitter& rough_fitter);
  void for_each(const Visit& visit) override;

  RunningSum noise;                      ///< [K, |θ|]: the data's part of each right-hand side.
  std::unique_ptr<CurvatureSums> rough;  ///< A `kron` or `diag` fit of the same gradients, for the preconditioner.
};

/// The Estimator of the first pass. `setup` must outlive it.
std::unique_ptr<Estimator> noise_estimator(const FitSetup& setup, const Fitter& rough_fitter, NoiseSums& sums);

Footprint sampled_footprint(const FitSetup& setup);
std::unique_ptr<Fitter> sampled_fitter(const FitSetup& setup);

std::shared_ptr<const FittedCurvature> sampled_curvature(Sampling sampling, std::shared_ptr<const Selection> selection);
std::shared_ptr<const FittedCurvature> read_sampled(const Record& record, std::shared_ptr<const Selection> selection);

/// The Gaussian whose covariance is the second moment of `draws` [K, |θ|].
std::shared_ptr<const Posterior> sampled_posterior(const Tensor& draws);

}  // namespace laplace::detail
