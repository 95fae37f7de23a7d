#pragma once

#include <memory>

#include "posterior/estimator.h"

/// The `full` structure (MacKay, 1992, "A Practical Bayesian Framework for Backpropagation Networks"). One pass sums
///
///   H = Σ Jᵀ Λ J   [|θ|, |θ|]
///
/// with J [C, |θ|] an output vector's Jacobian and Λ [C, C] the loss's curvature in it. H is then factorised, and kept
/// as the eigenpairs of spectral/spectral.h. That takes O(|θ|²) memory and O(|θ|³) time.
namespace laplace::detail {

Footprint full_footprint(const FitSetup& setup);
std::unique_ptr<Fitter> full_fitter(const FitSetup& setup);

}  // namespace laplace::detail
