#include "posterior/posterior.h"

#include <cmath>

#include "core/text.h"
#include "linalg/linalg.h"
#include "posterior/log_terms.h"

namespace laplace::detail {

void lacks(std::string_view method) {
  fail(ErrorCode::internal, "this structure has no {}; use another structure", method);
}

Tensor matrix_of(const Eigenpairs& pairs) {
  const auto vectors = pairs.vectors.to(at::kDouble);
  return linalg::matmul(vectors * pairs.values, vectors.t());
}

LogDet scalar_log_det(const Tensor& eigenvalues, double t) {
  const auto terms = log_terms(eigenvalues, {}, std::exp(t));
  return {.value = terms.value,
          .gradient = at::full({1}, terms.slope, at::kDouble),
          .hessian = at::full({1, 1}, terms.bend, at::kDouble)};
}

}  // namespace laplace::detail
