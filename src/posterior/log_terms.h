#pragma once

#include "core/ops.h"

namespace laplace::detail {

/// Σ log(1 + z) over scaled eigenvalues z of the curvature, which is the log determinant in the evidence, with its
/// first two derivatives in the log of the scale.
struct LogTerms {
  double value = 0;
  double slope = 0;  ///< Σ z / (1 + z).
  double bend = 0;   ///< Σ z / (1 + z)².

  LogTerms& operator+=(const LogTerms& other);
};

/// Sums over z = factor · left[i] · right[j] for all i and j: the eigenvalues of a Kronecker product, which are never
/// stored. No z may be negative. If `right` is undefined, z = factor · left[i].
LogTerms log_terms(const Tensor& left, const Tensor& right, double factor);

}  // namespace laplace::detail
