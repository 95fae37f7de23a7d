#pragma once

#include <memory>
#include <vector>

#include "core/backend.h"
#include "posterior/estimator.h"

/// The posterior in function space. The curvature of a subset of the data is ZᵀZ, where Z has a row for each of the m
/// gradients of its examples. Z stays in factored form, and only the kernel ZZᵀ, [m, m], is factorised.
namespace laplace::detail {

/// Z, as the Jacobians of runs of examples. Products with it are in float64.
struct Gradients {
  std::vector<Jacobian> runs{};

  [[nodiscard]] std::int64_t count() const;
  [[nodiscard]] Gradients on(at::Device device) const;
  /// J diag(`weights`) Zᵀ, with a weight for each piece: [R · K, m].
  [[nodiscard]] Tensor kernel_with(const Jacobian& jacobian, const std::vector<double>& weights) const;
  /// The same for J = Z.
  [[nodiscard]] Tensor kernel(const std::vector<double>& weights) const;
  /// `vectors` [S, |θ|] times Zᵀ, and `mixtures` [S, m] times Z.
  [[nodiscard]] Tensor times(const Tensor& vectors) const;
  [[nodiscard]] Tensor mixed(const Tensor& mixtures) const;
};

/// One run, in whichever form is smaller for each block. It shares no memory with the batch.
Record store_run(const Jacobian& jacobian);
/// Throws invalid_file.
Jacobian read_run(const Record& record, const Selection& selection);

/// The eigenpairs of a kernel, less those that are only rounding.
Eigenpairs kernel_eigenpairs(const Tensor& kernel);

Footprint gp_footprint(const FitSetup& setup);
std::unique_ptr<Fitter> gp_fitter(const FitSetup& setup);

/// `pairs` are those of ZZᵀ.
std::shared_ptr<const FittedCurvature> gp_curvature(Gradients gradients, Eigenpairs pairs,
                                                    std::shared_ptr<const Selection> selection);
std::shared_ptr<const FittedCurvature> read_gp(const Record& record, std::shared_ptr<const Selection> selection);

}  // namespace laplace::detail
