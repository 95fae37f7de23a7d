#pragma once

#include <memory>
#include <string_view>

#include "posterior/estimator.h"

/// For fits that see the curvature only through its products with vectors.
namespace laplace::detail {

/// Sums the curvature times each row of `vectors`, as "products". They may be float64 where the network is not.
std::unique_ptr<Estimator> product_estimator(const FitSetup& setup, const Tensor& vectors);

/// Sums the Hessian, as "matrix".
std::unique_ptr<Estimator> hessian_estimator(const FitSetup& setup);
/// Sums its diagonal, as "P/diagonal" for each piece P.
std::unique_ptr<Estimator> hessian_diagonal_estimator(const FitSetup& setup);

/// Tells of the negative ones among `values`, which are the Hessian's `what`. The posterior takes them for zero.
void report_negative(const Tensor& values, std::string_view what, const FitSetup& setup, Notes& notes);

}  // namespace laplace::detail
