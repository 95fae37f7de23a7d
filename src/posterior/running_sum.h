#pragma once

#include <utility>

#include "core/ops.h"

namespace laplace::detail {

/// A sum over batches. In float32 it is emptied into float64 now and then, so its error does not grow with the data.
class RunningSum {
 public:
  RunningSum() = default;
  RunningSum(Shape shape, at::TensorOptions options) : shape_(std::move(shape)), options_(options) {}

  /// The tensor to add one batch's part to.
  const Tensor& next();
  Tensor take();
  [[nodiscard]] bool is_used() const { return recent_.defined(); }
  [[nodiscard]] at::ScalarType dtype() const { return options_.dtype().toScalarType(); }

 private:
  void flush();

  Shape shape_;
  at::TensorOptions options_;
  Tensor recent_;
  Tensor total_;
  int parts_ = 0;
};

}  // namespace laplace::detail
