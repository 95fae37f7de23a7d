#include "posterior/products_fit.h"

namespace laplace::detail {
namespace {

class ProductEstimator : public Estimator {
 public:
  ProductEstimator(Tensor vectors, bool is_hessian, RunningSum& sum)
      : vectors_(std::move(vectors)), is_hessian_(is_hessian), sum_(sum) {}

  void add_batch(const FitBatch& batch) override {
    if (!is_hessian_) {
      const auto products = gauss_newton_times(batch.linearization, batch.root, vectors_);
      batch.has_added = true;
      sum_.next().add_(products);
      return;
    }
    const auto times = hessian_operator(batch.linearization, batch.loss);
    batch.has_added = true;
    const auto& sum = sum_.next();
    for (std::int64_t i = 0; i < vectors_.size(0); ++i) {
      sum[i].add_(times(vectors_[i]));
    }
  }

  void add(const Jacobian& jacobian) override { sum_.next().add_(gram_times(jacobian, vectors_)); }

 private:
  Tensor vectors_;
  bool is_hessian_;
  RunningSum& sum_;
};

}  // namespace

std::unique_ptr<SingleSum> empty_products(const Tensor& vectors) {
  return std::make_unique<SingleSum>("products", RunningSum(vectors.sizes().vec(), vectors.options()));
}

std::unique_ptr<Estimator> product_estimator(const FitSetup& setup, const Tensor& vectors, RunningSum& sum) {
  return std::make_unique<ProductEstimator>(vectors, setup.is_hessian, sum);
}

void HessianEstimator::add_batch(const FitBatch& batch) {
  const auto times = hessian_operator(batch.linearization, batch.loss);
  batch.has_added = true;
  const auto& sum = sum_.next();
  for (std::int64_t i = 0; i < sum.size(0); ++i) {
    const auto unit = at::zeros({sum.size(0)}, batch.linearization.context().runner.options());
    unit[i].fill_(1);
    const auto row = times(unit);
    sum[i].add_(sum.dim() == 1 ? row[i] : row);
  }
}

void report_negative(const Tensor& values, std::string_view what, const FitSetup& setup, Notes& notes) {
  const auto rounding = (setup.options.dtype() == at::kDouble ? 1e-12 : 1e-6) * values.abs().max().item<double>();
  if (const auto negative = (values < -rounding).sum().item<std::int64_t>(); negative > 0) {
    notes.warn(
        "{} of the Hessian's {} {} are negative, down to {:.3g} beside a largest of {:.3g}, so the weights are not at "
        "a minimum of the loss. They count as zero, which leaves the prior in those directions; the ggn curvature has "
        "none",
        negative, values.numel(), what, values.min().item<double>(), values.max().item<double>());
  }
}

}  // namespace laplace::detail
