#pragma once

#include <laplace/options.h>

#include <optional>

#include "flags/arguments.h"

namespace laplace::cli {

// Both throw invalid_argument for flags that contradict each other.

Weights chosen_weights(const Arguments& arguments);
/// Gives nothing if the library's default applies.
std::optional<Structure> chosen_structure(const Arguments& arguments);

}  // namespace laplace::cli
