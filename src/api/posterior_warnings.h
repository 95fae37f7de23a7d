#pragma once

#include "api/state.h"

namespace laplace::detail {

/// Adds a warning to `notes` if the session's posterior is likely to give useless predictions, or to be spoilt by
/// rounding. Every tuning ends with this check.
void warn_of_posterior(const Session& session, Notes& notes);

}  // namespace laplace::detail
