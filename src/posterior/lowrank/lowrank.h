#pragma once

#include <memory>

#include "posterior/estimator.h"

/// The `lowrank` structure (Maddox, Benton and Wilson, 2020; Sharma, Azizan and Pavone, 2021):
///
///   H ≈ U diag(λ) Uᵀ,   U [|θ|, K],   λ [K]
///
/// with the K = Structure::size() largest eigenpairs of the curvature H. It finds them by block Lanczos, with one pass
/// over the data for each step, and never forms H. The posterior is that of spectral/spectral.h.
namespace laplace::detail {

Footprint lowrank_footprint(const FitSetup& setup);
std::unique_ptr<Fitter> lowrank_fitter(const FitSetup& setup);

}  // namespace laplace::detail
