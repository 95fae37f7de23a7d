#pragma once

#include <laplace/summary.h>

#include "api/state.h"

namespace laplace::detail {

/// Puts into words, for Laplace::summary, what the fit approximated: fills in Summary::structure_used and
/// Summary::approximations. Summary::parameters must be filled in already.
void describe_approximations(const State& state, Summary& summary);

}  // namespace laplace::detail
