#pragma once

#include <memory>

#include "linalg/linalg.h"
#include "posterior/estimator.h"

/// The `full` and `lowrank` structures, which keep eigenpairs of the whole curvature H [|θ|, |θ|]:
///
///   H ≈ U diag(λ) Uᵀ,   U [|θ|, K],   λ [K]
///
/// `full` (MacKay, 1992, "A Practical Bayesian Framework for Backpropagation Networks") has K = |θ|. It sums H = Σ JᵀΛJ
/// in one pass, with J an output vector's Jacobian and Λ the loss's curvature in it, and then factorises H. That takes
/// O(|θ|²) memory and O(|θ|³) time.
///
/// `lowrank` (Maddox, Benton and Wilson, 2020; Sharma, Azizan and Pavone, 2021) keeps the K = Structure::size() largest
/// eigenpairs. It finds them by block Lanczos, with one pass over the data for each step, and never forms H.
///
/// Under a scalar prior precision δ, both have the posterior covariance
///
///   P⁻¹ = U diag(1 / (scale · λ + δ)) Uᵀ + (I − U Uᵀ) / δ
///
/// so a direction outside U keeps the prior's variance. Negative eigenvalues count as zero.
namespace laplace::detail {

Footprint full_footprint(const FitSetup& setup);
std::unique_ptr<Fitter> full_fitter(const FitSetup& setup);

Footprint lowrank_footprint(const FitSetup& setup);
std::unique_ptr<Fitter> lowrank_fitter(const FitSetup& setup);

/// How the eigenpairs were found: from the summed matrix (`full`), or from products with vectors (`lowrank`). This
/// decides how FittedCurvature::rounding estimates their error.
enum class Found : std::uint8_t { by_sums, by_products };

/// Wraps the eigenpairs of H, moved to the CPU. The vectors are stored as `dtype`.
std::shared_ptr<const FittedCurvature> spectral_curvature(const Eigenpairs& pairs, Found found, at::ScalarType dtype,
                                                          std::shared_ptr<const Selection> selection);
/// Reads what a spectral curvature's `store` wrote. Throws invalid_file.
std::shared_ptr<const FittedCurvature> read_spectral(const Record& record, Found found,
                                                     std::shared_ptr<const Selection> selection);

/// read_spectral with the signature that StructureKind::read needs.
template <Found found>
std::shared_ptr<const FittedCurvature> read_spectral(const Record& record, std::shared_ptr<const Selection> selection) {
  return read_spectral(record, found, std::move(selection));
}

/// The posterior with precision scale · H + prior, where `pairs` are the eigenpairs of H, with no negative value. A
/// prior that is not a scalar costs another factorisation.
std::shared_ptr<const Posterior> spectral_posterior(const Eigenpairs& pairs,
                                                    const std::shared_ptr<const Selection>& selection,
                                                    const Precision& prior, double scale, at::TensorOptions options);

}  // namespace laplace::detail
