#pragma once

#include <memory>
#include <string_view>

#include "posterior/estimator.h"

/// Estimators that see the curvature H only through its products with vectors (see curvature/products.h). They serve
/// the iterative structures, `lowrank` and `sampled`, and the `hessian` curvature under `full` and `diag`.
namespace laplace::detail {

/// The sums of a pass that multiplies `vectors` [S, |θ|] by H: one tensor of that shape.
std::unique_ptr<SingleSum> empty_products(const Tensor& vectors);
/// Adds H v to `sum` [S, |θ|], for each row v of `vectors`. They may be float64 even if the network is not.
std::unique_ptr<Estimator> product_estimator(const FitSetup& setup, const Tensor& vectors, RunningSum& sum);

/// Adds the Hessian a row at a time, at the cost of |θ| Hessian-vector products for each batch. `sum` is [|θ|, |θ|] for
/// the whole matrix, or [|θ|] for its diagonal.
class HessianEstimator : public Estimator {
 public:
  explicit HessianEstimator(RunningSum& sum) : sum_(sum) {}
  void add_batch(const FitBatch& batch) override;

 private:
  RunningSum& sum_;
};

/// Warns if any of `values` is negative beyond rounding, since the posterior counts those as zero. `what` names them in
/// the message, such as "eigenvalues".
void report_negative(const Tensor& values, std::string_view what, const FitSetup& setup, Notes& notes);

}  // namespace laplace::detail
