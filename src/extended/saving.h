#pragma once

#include <filesystem>

#include "api/state.h"

namespace laplace::detail {

/// A few inputs of the fitted shapes, to export the network with: the fit's first rows, or made-up ones after a load.
Tensors example_inputs(const State& state);

/// Writes an archive in which the network of the file `exported` stands for the state's own, which cannot store itself.
/// First checks that the two have the same weights, and give the same outputs and gradients on `examples`. Throws
/// unsupported_network if they do not, or if the file cannot be read.
void save_with_export(const State& state, const std::filesystem::path& exported, const Tensors& examples,
                      const std::filesystem::path& path);

}  // namespace laplace::detail
