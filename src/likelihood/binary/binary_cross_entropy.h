#pragma once

#include "likelihood/loss.h"

namespace laplace::detail {

/// The `binary` likelihood: each of the C logits f in an output vector predicts its own yes-or-no label y.
///
///   ℓ = −Σ y log p + (1 − y) log(1 − p),   ∇ℓ = p − y,   Λ = diag(p (1 − p)),   p = sigmoid(f)
///
/// where Λ [C, C] is the Hessian of ℓ in f. Logits and targets are both [B, terms, C]. A target lies from 0 to 1, or is
/// ignored_label to leave that one logit out. For the Laplace approximation of such a classifier, see MacKay (1992),
/// "The Evidence Framework Applied to Classification Networks".
extern const Loss binary_cross_entropy;

}  // namespace laplace::detail
