#pragma once

#include <laplace/options.h>

#include "core/notes.h"
#include "likelihood/loss.h"
#include "posterior/mixed/mix.h"

/// Checks that Stages runs before and after a fit's passes. They refuse a fit that cannot work, or tell the user why
/// its result may mislead.
namespace laplace::detail {

/// Throws too_large if the fit would exceed the memory budget. The message gives its size and the structures that fit.
void require_room(const Mix& mix, const FitSetup& setup);

/// Throws invalid_argument if the fit needs the true Hessian and the mix takes only a positive semidefinite curvature.
void require_hessian(const Mix& mix, const FitSetup& setup);

/// Adds a note that says which structure `auto` gave to which parameters, and how much memory the fit needs.
void describe_mix(const Mix& mix, const FitSetup& setup, const std::vector<Parameter>& parameters, Notes& notes);

/// Warns that a classifier may be returning probabilities and not logits. Call it if all its outputs lay in [0, 1]. It
/// stays silent if there were too few outputs to tell.
void warn_of_probabilities(const Totals& totals, std::int64_t classes, Notes& notes);

/// Warns if the network's loss is worse than a constant prediction's, or if a regression's outputs differ too much in
/// error to share one noise level. `precisions` is the result of precisions_of.
void diagnose_fit(Likelihood likelihood, const Totals& totals, const Tensor& precisions, Notes& notes);

}  // namespace laplace::detail
