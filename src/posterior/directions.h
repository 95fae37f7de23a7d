#pragma once

#include "core/ops.h"

namespace laplace::detail {

/// Extends a search space, for the iterative solvers of `lowrank` and `sampled`. Returns orthonormal rows that span the
/// part of `rows` [S, n] that is orthogonal to `basis` [m, n], whose rows must be orthonormal. Directions that are only
/// rounding error are dropped, so there may be fewer than S, or none. All tensors are float64.
Tensor new_directions(Tensor rows, const Tensor& basis);

}  // namespace laplace::detail
