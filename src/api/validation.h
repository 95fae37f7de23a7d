#pragma once

#include <laplace/options.h>

/// Checks the user's options before any work starts. Each overload throws invalid_argument for a value that is out of
/// range, or for two that contradict each other.
namespace laplace::detail {

void validate(const Options& options);
void validate(const Execution& execution);
void validate(const Tuning& tuning, Likelihood likelihood);
void validate(const PredictOptions& options, Likelihood likelihood);

}  // namespace laplace::detail
