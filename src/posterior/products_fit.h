#pragma once

#include <memory>
#include <string_view>

#include "posterior/estimator.h"

/// Estimators that see the curvature H only through its products with vectors (see curvature/products.h). They serve
/// the iterative structures, `lowrank` and `sampled`, and the `hessian` curvature under `full` and `diag`.
namespace laplace::detail {

/// Sums H v for each row v of `vectors` [S, |θ|], under the key "products". `vectors` may be float64 even if the
/// network is not.
std::unique_ptr<Estimator> product_estimator(const FitSetup& setup, const Tensor& vectors);

/// Sums the whole Hessian [|θ|, |θ|] under the key "matrix", at the cost of |θ| Hessian-vector products for each batch.
/// `setup` must outlive the estimator.
std::unique_ptr<Estimator> hessian_estimator(const FitSetup& setup);
/// Sums the Hessian's diagonal, under the key "<i>/diagonal" for parameter block i. It takes |θ| Hessian-vector
/// products for each batch. `setup` must outlive the estimator.
std::unique_ptr<Estimator> hessian_diagonal_estimator(const FitSetup& setup);

/// Warns if any of `values` is negative beyond rounding, since the posterior counts those as zero. `what` names them in
/// the message, such as "eigenvalues".
void report_negative(const Tensor& values, std::string_view what, const FitSetup& setup, Notes& notes);

}  // namespace laplace::detail
