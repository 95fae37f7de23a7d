#pragma once

#include <cstdint>
#include <optional>

#include "core/ops.h"

/// Faster forms of the `full` posterior's covariance Σ = Dᵀ diag(w) D, where D is `directions` [n, |θ|] and w is
/// `weights` [n]. They serve predictions that need only variances, and enough of them to pay for a factorisation.
namespace laplace::detail {

/// The Cholesky factor L of a covariance Σ = L Lᵀ. A variance ‖j L‖² takes half the arithmetic of a dense product.
class TriangularRoot {
 public:
  /// Factorises Σ = directionsᵀ diag(weights) directions. Empty if rounding leaves Σ not positive definite.
  static std::optional<TriangularRoot> of(const Tensor& directions, const Tensor& weights);
  /// Peak memory of `of`, for a covariance over `side` weights.
  static double bytes(std::int64_t side) { return 20 * static_cast<double>(side) * static_cast<double>(side); }

  /// j Σ jᵀ for each row j of `gradients` [rows, |θ|]: [1, rows].
  [[nodiscard]] Tensor variances(const Tensor& gradients) const;

 private:
  Tensors bands_;  // L in bands of 64 columns, each stored from its diagonal down
};

/// Compresses Σ = directionsᵀ diag(weights) directions for a last layer, in which each output depends on only m
/// weights. `places` [outputs, m] gives their indices in θ. Returns E [m, |θ|] such that ‖E j‖² = jᵀ Σ j for the
/// gradient j of any single output. E does not give the covariance of two outputs.
Tensor directions_by_output(const Tensor& directions, const Tensor& weights, const Tensor& places);

}  // namespace laplace::detail
