#pragma once

#include "api/state.h"

namespace laplace::detail {

/// Warns where a freshly tuned posterior is likely to be of no use, or wrong by rounding.
void warn_of_posterior(const Session& session, Notes& notes);

}  // namespace laplace::detail
