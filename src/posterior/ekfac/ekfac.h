#pragma once

#include <memory>

#include "posterior/estimator.h"

/// The `ekfac` structure: Kronecker factors with corrected eigenvalues (George et al., 2018). A first pass fits `kron`,
/// for the eigenvectors U_G [O, O] and U_A [I, I] of each weight matrix. A second finds the exact curvature along each:
///
///   H ≈ (U_G ⊗ U_A) diag(s) (U_G ⊗ U_A)ᵀ,   s = sum of (U_Gᵀ ∇W U_A)², squared elementwise  [O, I]
///
/// where ∇W [O, I] runs over the backpropagated gradients of every example. The result is a blockwise curvature of the
/// kind Blocks::corrected, so storage and prediction are those of blockwise/blockwise.h.
namespace laplace::detail {

Footprint ekfac_footprint(const FitSetup& setup);
std::unique_ptr<Fitter> ekfac_fitter(const FitSetup& setup);

}  // namespace laplace::detail
