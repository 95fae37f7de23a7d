#pragma once

#include <cstdint>

#include "core/ops.h"

namespace laplace::detail {

/// Looks out for NaN and infinity, and remembers the first row with one. On a GPU it does not wait for the answer.
class FiniteWatch {
 public:
  /// Inputs that came from the CPU were checked there. Throws invalid_data at once on the CPU.
  void observe(const Tensors& inputs, const Tensor& output, std::int64_t first_row);
  /// Throws invalid_data if any row so far was not finite.
  void check() const;

 private:
  Tensor first_bad_row_;
};

}  // namespace laplace::detail
