#pragma once

#include <functional>

#include "core/ops.h"
#include "core/record.h"

namespace laplace::detail {

/// Block conjugate gradients for (scale · H + diag(prior)) x = b with K right-hand sides, one for each sample of the
/// `sampled` structure. The K solutions share their search directions, which takes far fewer products with H than
/// solving each alone.
///
/// The caller multiplies by H, since that takes a pass over the data: it calls `propose`, multiplies the directions,
/// and hands both to `step`. H x is stored separately, so the System may change between steps. All tensors are float64.
class BlockSolver {
 public:
  struct System {
    double scale;
    Tensor prior;  ///< The prior precision of each weight: [|θ|].
    Tensor right;  ///< The right-hand sides b: [K, |θ|].
  };

  /// Starts `count` solutions of length `side` at zero.
  BlockSolver(std::int64_t count, std::int64_t side, at::Device device);

  [[nodiscard]] const Tensor& solutions() const { return solutions_; }

  /// Search directions for the next step, from the preconditioned residuals: at most K orthonormal rows of length |θ|,
  /// or none if the residuals add nothing new.
  [[nodiscard]] Tensor propose(const System& system, const std::function<Tensor(const Tensor&)>& precondition) const;
  /// Search directions along each solution multiplied elementwise by `factors` [|θ|]. After a change of prior, they let
  /// one step rescale the solutions.
  [[nodiscard]] Tensor propose_stretch(const Tensor& factors) const;
  /// Improves the solutions along the proposed `directions`, given `products`, which holds H times each. Returns the
  /// mean decrease in the solutions' squared error, in the norm of the system's matrix.
  double step(const System& system, const Tensor& directions, const Tensor& products);

  [[nodiscard]] Record state() const;
  /// Continues from a record that `state` returned. Throws invalid_file.
  void restore(const Record& state);

 private:
  [[nodiscard]] Tensor residuals(const System& system) const;

  Tensor solutions_;
  Tensor solution_products_;  // H times each solution
  Tensor latest_;             // orthonormal rows that span the latest step
  Tensor latest_products_;    // H times each row of latest_
};

}  // namespace laplace::detail
