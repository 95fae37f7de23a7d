#pragma once

#include <functional>

#include "core/ops.h"
#include "core/record.h"

namespace laplace::detail {

/// Block conjugate gradients for (scale · H + diag(prior)) x = b, with a row for each right-hand side. The rows share
/// their search directions, which takes far fewer products than solving each alone. H x is kept apart from the rest,
/// so the system may change between two steps. All tensors are float64.
class BlockSolver {
 public:
  struct System {
    double scale;
    Tensor prior;  ///< [|θ|].
    Tensor right;  ///< [K, |θ|].
  };

  BlockSolver(std::int64_t count, std::int64_t side, at::Device device);

  [[nodiscard]] const Tensor& solutions() const { return solutions_; }

  /// Orthonormal rows, at most K, for the next step to search along; none if the residuals hold nothing new.
  [[nodiscard]] Tensor propose(const System& system, const std::function<Tensor(const Tensor&)>& precondition) const;
  /// The same along each solution times `factors` [|θ|].
  [[nodiscard]] Tensor propose_stretch(const Tensor& factors) const;
  /// Takes what was proposed, and H times each. Returns by how much the solutions' squared errors, in the norm of the
  /// system's matrix, fell on average.
  double step(const System& system, const Tensor& directions, const Tensor& products);

  [[nodiscard]] Record state() const;
  /// Throws invalid_file.
  void restore(const Record& state);

 private:
  [[nodiscard]] Tensor residuals(const System& system) const;

  Tensor solutions_;
  Tensor solution_products_;
  Tensor latest_;  // orthonormal rows that span the latest step
  Tensor latest_products_;
};

}  // namespace laplace::detail
