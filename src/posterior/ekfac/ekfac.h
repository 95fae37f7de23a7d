#pragma once

#include <memory>

#include "posterior/estimator.h"

/// The eigenvectors of kron, with the exact curvature along each.
namespace laplace::detail {

Footprint ekfac_footprint(const FitSetup& setup);
std::unique_ptr<Fitter> ekfac_fitter(const FitSetup& setup);

}  // namespace laplace::detail
