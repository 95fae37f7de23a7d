#pragma once

#include <laplace/summary.h>

#include "api/state.h"

namespace laplace::detail {

/// Fills in Summary::structure_used and Summary::approximations, from the summary's parameters and the state's fit.
void describe_approximations(const State& state, Summary& summary);

}  // namespace laplace::detail
