#pragma once

#include <laplace/options.h>

#include <optional>

#include "flags/arguments.h"

namespace laplace::cli {

/// The Weights that --weights, --last-layer, --params and --subnet describe. Throws invalid_argument if they contradict
/// each other.
Weights chosen_weights(const Arguments& arguments);
/// The Structure that --structure, its size flag and --group describe; nothing if the library's default applies. Throws
/// invalid_argument if they contradict each other.
std::optional<Structure> chosen_structure(const Arguments& arguments);

}  // namespace laplace::cli
