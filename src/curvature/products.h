#pragma once

#include <cstdint>
#include <functional>

#include "jacobian/linearization.h"

/// Matrix-free products of one batch's Jacobian J, or of its curvature, with S vectors over the chosen weights θ. The
/// `lowrank` and `sampled` structures, the `hessian` curvature and predictions from weight draws are built on them.
///
/// `vectors` is always [S, |θ|]. Given a Linearization, a Jacobian or Gauss-Newton product takes the cheaper of two
/// routes: the factored Jacobian, with a backward pass for each output, or a WeightGraph, with two for each vector.
namespace laplace::detail {

/// Cost of multiplying this many vectors through a WeightGraph, counted in backward passes for each example.
inline std::int64_t passes_for_products(std::int64_t vectors) {
  return (2 * vectors) + 4;
}

/// Whether a WeightGraph beats a factored Jacobian that takes `passes` backward passes for each example.
inline bool is_graph_cheaper(double passes, std::int64_t vectors) {
  return passes > static_cast<double>(passes_for_products(vectors));
}

/// J v for each vector v: [B, terms, C, S], for B examples with `terms` output vectors of C values.
Tensor jacobian_times(Linearization& linearization, const Tensor& vectors);

/// JᵀJ v for each vector v: [S, |θ|], computed in the dtype of `vectors`.
Tensor gram_times(const Jacobian& jacobian, const Tensor& vectors);

/// The generalised Gauss-Newton product Σ JᵀΛJ v for each vector v (Schraudolph, 2002): [S, |θ|]. The sum runs over the
/// batch's output vectors, and Λ [C, C] is the sum of the outer products of `root` (see BatchLoss::root).
Tensor gauss_newton_times(Linearization& linearization, const Cotangents& root, const Tensor& vectors);

/// Maps the network's output [B, terms, C] to the batch's summed loss, differentiably.
using LossOf = std::function<Tensor(const Tensor& output)>;

/// Returns the function v ↦ (∇²ℓ) v on vectors [|θ|], where ∇²ℓ is the exact Hessian of the batch's loss in the weights
/// (Pearlmutter, 1994). The function keeps the batch's autograd graph alive, and costs one backward pass for each call.
/// Throws unsupported_network if an op of the network has no second derivative.
std::function<Tensor(const Tensor&)> hessian_operator(Linearization& linearization, const LossOf& loss);

}  // namespace laplace::detail
