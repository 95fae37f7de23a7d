#pragma once

#include <memory>

#include "linalg/linalg.h"
#include "posterior/estimator.h"

/// The structures that keep eigenpairs of the whole curvature: all of them for full, the largest for lowrank.
namespace laplace::detail {

Footprint full_footprint(const FitSetup& setup);
std::unique_ptr<Fitter> full_fitter(const FitSetup& setup);

Footprint lowrank_footprint(const FitSetup& setup);
std::unique_ptr<Fitter> lowrank_fitter(const FitSetup& setup);

/// How the eigenpairs were found: from the summed matrix, or from its products with vectors, in the network's type.
enum class Found : std::uint8_t { by_sums, by_products };

/// The vectors are kept in `dtype`.
std::shared_ptr<const FittedCurvature> spectral_curvature(const Eigenpairs& pairs, Found found, at::ScalarType dtype,
                                                          std::shared_ptr<const Selection> selection);
std::shared_ptr<const FittedCurvature> read_spectral(const Record& record, Found found,
                                                     std::shared_ptr<const Selection> selection);

template <Found found>
std::shared_ptr<const FittedCurvature> read_spectral(const Record& record, std::shared_ptr<const Selection> selection) {
  return read_spectral(record, found, std::move(selection));
}

std::shared_ptr<const Posterior> spectral_posterior(const Eigenpairs& pairs,
                                                    const std::shared_ptr<const Selection>& selection,
                                                    const Precision& prior, double scale, at::TensorOptions options);

}  // namespace laplace::detail
