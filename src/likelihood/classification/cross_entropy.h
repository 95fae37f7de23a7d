#pragma once

#include "likelihood/loss.h"

namespace laplace::detail {

/// The `classification` likelihood: the C logits f in an output vector predict one class y.
///
///   ℓ = −log p[y],   ∇ℓ = p − onehot(y),   Λ = diag(p) − p pᵀ,   p = softmax(f)
///
/// where Λ [C, C] is the Hessian of ℓ in f. Λ has rank C − 1, so its root has C − 1 vectors. Logits are [B, terms, C].
/// Targets are class numbers [B, terms], in which ignored_label leaves an output vector out, or one-hot vectors. For
/// the Laplace approximation of a classifier, see Daxberger et al. (2021), "Laplace Redux".
///
extern const Loss cross_entropy;

}  // namespace laplace::detail
