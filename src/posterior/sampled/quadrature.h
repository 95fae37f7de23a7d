#pragma once

#include <cstdint>

#include "core/ops.h"
#include "core/record.h"

namespace laplace::detail {

/// Estimates the spectrum of a positive semidefinite matrix from its products with vectors: Lanczos runs from random
/// signs, each of which gives a Gauss quadrature. Only two vectors of each run are kept.
class Quadrature {
 public:
  Quadrature(std::int64_t runs, std::int64_t side, std::uint64_t seed, at::Device device);

  /// float64 [runs, side]: what the next step needs the products of.
  [[nodiscard]] const Tensor& vectors() const { return current_; }
  void step(Tensor products);
  [[nodiscard]] std::int64_t steps() const { return diagonal_.size(1); }

  /// Σ f(λ) over the eigenvalues is about Σ counts · f(nodes). Both float64 [runs, steps] on the CPU.
  struct Rule {
    Tensor nodes;
    Tensor counts;

    /// Each run's estimate of log det(I + factor · matrix).
    [[nodiscard]] Tensor log_dets(double factor) const;
  };
  /// From the first `count` steps.
  [[nodiscard]] Rule rule(std::int64_t count) const;

  [[nodiscard]] Record state() const;
  /// Throws invalid_file.
  void restore(const Record& state);

 private:
  Tensor current_;
  Tensor previous_;
  Tensor diagonal_;  // [runs, steps] on the CPU, as is the next
  Tensor beside_;
};

}  // namespace laplace::detail
