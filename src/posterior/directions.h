#pragma once

#include "core/ops.h"

namespace laplace::detail {

/// Orthonormal rows that span what float64 `rows` add to the orthonormal `basis`, less what is only rounding.
Tensor new_directions(Tensor rows, const Tensor& basis);

}  // namespace laplace::detail
