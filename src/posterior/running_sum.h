#pragma once

#include <utility>

#include "core/ops.h"

namespace laplace::detail {

/// A tensor that an Estimator sums over batches. A float32 sum is moved into a float64 total after every 64 additions,
/// so its rounding error does not grow with the data. Memory is allocated on first use.
class RunningSum {
 public:
  RunningSum() = default;
  RunningSum(Shape shape, at::TensorOptions options) : shape_(std::move(shape)), options_(options) {}

  /// Returns the tensor to which the caller adds one batch's contribution, in place. Call it anew for each addition.
  const Tensor& next();
  /// Hands over the total and empties this object. The result is float64 if the sum was ever moved into float64, and
  /// otherwise has dtype().
  Tensor take();
  [[nodiscard]] bool is_used() const { return recent_.defined(); }
  [[nodiscard]] at::ScalarType dtype() const { return options_.dtype().toScalarType(); }

 private:
  void flush();

  Shape shape_;
  at::TensorOptions options_;
  Tensor recent_;  // additions since the last flush
  Tensor total_;   // float64; undefined before the first flush
  int parts_ = 0;
};

}  // namespace laplace::detail
