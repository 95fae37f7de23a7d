#pragma once

#include <cstdint>

#include "core/ops.h"
#include "core/record.h"

namespace laplace::detail {

/// Stochastic Lanczos quadrature (Ubaru, Chen and Saad, 2017), which gives the `sampled` structure the log determinant
/// in its evidence. It estimates the spectrum of a positive semidefinite matrix [side, side] from products with
/// vectors. Each of several independent Lanczos runs starts from random signs, and keeps only its two latest vectors.
class Quadrature {
 public:
  Quadrature(std::int64_t runs, std::int64_t side, std::uint64_t seed, at::Device device);

  /// The vectors that the caller must multiply by the matrix for the next step: float64 [runs, side].
  [[nodiscard]] const Tensor& vectors() const { return current_; }
  /// Advances every run by one step. `products` [runs, side] holds the matrix times each row of vectors().
  void step(Tensor products);
  [[nodiscard]] std::int64_t steps() const { return diagonal_.size(1); }

  /// A quadrature rule: Σ f(λ) over the matrix's eigenvalues is about Σ counts · f(nodes), summed over all entries.
  /// Both tensors are float64 [runs, steps] on the CPU.
  struct Rule {
    Tensor nodes;
    Tensor counts;

    /// Each run's estimate of log det(I + factor · matrix).
    [[nodiscard]] Tensor log_dets(double factor) const;
  };
  /// The rule that the first `count` steps give.
  [[nodiscard]] Rule rule(std::int64_t count) const;

  [[nodiscard]] Record state() const;
  /// Continues from a record that `state` returned. Throws invalid_file.
  void restore(const Record& state);

 private:
  Tensor current_;
  Tensor previous_;
  Tensor diagonal_;  // [runs, steps] on the CPU: the diagonal of each run's tridiagonal matrix
  Tensor beside_;    // [runs, steps] on the CPU: its off-diagonal
};

}  // namespace laplace::detail
