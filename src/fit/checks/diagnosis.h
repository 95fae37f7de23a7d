#pragma once

#include <laplace/options.h>

#include "core/notes.h"
#include "likelihood/loss.h"
#include "posterior/mixed/mix.h"

/// What a fit tells its user before and after the work.
namespace laplace::detail {

/// Throws too_large, with the size and the structures that would fit.
void require_room(const Mix& mix, const FitSetup& setup);

/// Throws invalid_argument if the Hessian is asked of a structure that needs a root.
void require_hessian(const Mix& mix, const FitSetup& setup);

/// Notes which parameters have which structure.
void describe_mix(const Mix& mix, const FitSetup& setup, const std::vector<Parameter>& parameters, Notes& notes);

/// For a classifier all of whose outputs lay between 0 and 1: warns, if there were enough of them to tell.
void warn_of_probabilities(const Totals& totals, std::int64_t classes, Notes& notes);

/// Warns of a network that does not fit the data, and of outputs whose errors differ too much for one noise level.
void diagnose_fit(Likelihood likelihood, const Totals& totals, const Tensor& precisions, Notes& notes);

}  // namespace laplace::detail
