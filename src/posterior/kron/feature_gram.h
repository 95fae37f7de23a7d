#pragma once

#include <cstdint>

#include "core/ops.h"

namespace laplace::detail {

/// Sums a aᵀ over the last layer's inputs a, for its Kronecker factor A, keeping even the smallest eigenvalues
/// accurate.
///
/// Float32 is twice as fast as float64, but its rounding error scales with the sum's diagonal and would swamp a far
/// smaller eigenvalue. So inputs are added in float64 until a Cholesky factorisation proves that there is no such
/// eigenvalue. More inputs can only raise the eigenvalues, so float32 stays safe until a diagonal entry has quadrupled.
class FeatureGram {
 public:
  FeatureGram(std::int64_t side, at::Device device) : side_(side), device_(device), next_proof_(2 * side) {}

  /// Adds the input vectors in `a` [batch, n, side].
  void add(const Tensor& a);
  /// Hands over the sum, float64 [side, side]. Only its lower triangle is valid.
  Tensor take();
  /// Number of input vectors that were added in float32, for tests.
  [[nodiscard]] std::int64_t narrow_rows() const { return narrow_rows_; }

 private:
  void flush();
  void try_proof();
  bool spend_allowance(const Tensor& a);

  std::int64_t side_ = 0;
  at::Device device_ = at::kCPU;
  Tensor wide_;       // the float64 total
  Tensor narrow_;     // the float32 partial sum, not yet in wide_
  Tensor allowance_;  // how much each diagonal entry may still grow in float32; undefined without a proof
  std::int64_t rows_ = 0;
  std::int64_t narrow_rows_ = 0;
  std::int64_t next_proof_ = 0;  // the value of rows_ at which to try the factorisation again
  int narrow_parts_ = 0;
};

}  // namespace laplace::detail
