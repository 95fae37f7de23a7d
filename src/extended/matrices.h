#pragma once

#include "api/state.h"

/// The posterior's precision P and covariance P⁻¹, which the library never needs as whole matrices. Vectors over the
/// weights are in the order of Laplace::weights, unless a comment says otherwise.
namespace laplace::detail {

/// P v, or with `is_inverse` P⁻¹ v, for each row v of `vectors` [S, |θ|].
Tensor precision_times(const State& state, const Tensor& vectors, bool is_inverse);
/// P, or with `is_inverse` P⁻¹: [|θ|, |θ|]. Throws too_large if it exceeds the memory budget.
Tensor precision_matrix(const State& state, bool is_inverse);
/// The diagonal of P, or with `is_inverse` of P⁻¹: [|θ|]. Unless the structure is `diag`, it costs a product for each
/// weight.
Tensor precision_diagonal(const State& state, bool is_inverse);

/// The diagonal of the covariance of `posterior`, which was made from `fit` with `options`: [|θ|], in the order of the
/// parameter blocks.
Tensor marginal_variances(const Fit& fit, const Posterior& posterior, at::TensorOptions options);

/// The eigenpairs that a `lowrank` fit kept, largest first, of the data's part of P.
Eigenpairs kept_eigenpairs(const State& state);

}  // namespace laplace::detail
