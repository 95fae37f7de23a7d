#include <algorithm>
#include <map>

#include "posterior/mixed/mix.h"

namespace laplace::detail {
namespace {

// Memory would allow more, but the time to factorise grows with the cube.
constexpr std::int64_t most_full_weights = 8192;
// The rest of the budget is for the batches.
constexpr double share_for_sums = 0.75;

enum Richness : std::uint8_t { as_diag, as_kron, as_full };

/// A matrix with its bias, or any other parameter block alone.
struct Layer {
  Shape parameter_blocks;
  std::int64_t weights = 0;
  bool is_last = false;
};

/// The last layer, then the others from the smallest.
std::vector<Layer> layers_by_worth(const Selection& selection) {
  std::map<std::int64_t, Layer> by_matrix;
  for (std::int64_t i = 0; i < std::ssize(selection.parameter_blocks); ++i) {
    const auto& parameter_block = selection.parameter_blocks[i];
    auto& layer = by_matrix[parameter_block.layer_matrix >= 0 ? parameter_block.layer_matrix : i];
    layer.parameter_blocks.push_back(i);
    layer.weights += parameter_block.count();
    layer.is_last = parameter_block.in_last_layer;
  }
  std::vector<Layer> layers;
  layers.reserve(by_matrix.size());
  for (auto& entry : by_matrix) {
    layers.push_back(std::move(entry.second));
  }
  std::ranges::stable_sort(layers, {}, [](const Layer& layer) { return std::pair(!layer.is_last, layer.weights); });
  return layers;
}

}  // namespace

Mix richest_mix(const FitSetup& setup) {
  const auto& parameter_blocks = setup.selection->parameter_blocks;
  const auto mix_of = [](const Shape& richness) {
    return Mix::assign(
        {{.kind = find_structure("diag")}, {.kind = find_structure("kron")}, {.kind = find_structure("full")}},
        richness);
  };
  Shape richness(parameter_blocks.size(), as_diag);
  const auto try_raise = [&](const Shape& places, Richness level) {
    auto trial = richness;
    for (const auto place : places) {
      trial[place] = level;
    }
    std::int64_t full_weights = 0;
    for (std::size_t i = 0; i < parameter_blocks.size(); ++i) {
      full_weights += trial[i] == as_full ? parameter_blocks[i].count() : 0;
    }
    // A fast fit samples its curvature, which full does not take.
    const auto most = setup.economy.fast && !setup.is_hessian ? 0 : most_full_weights;
    if (full_weights <= most && mix_of(trial).footprint(setup).peak <= share_for_sums * setup.budget) {
      richness = trial;
    }
  };
  try_raise(mix_of(richness).groups.front().parameter_blocks, as_full);
  if (richness.front() == as_full || setup.is_hessian) {
    return mix_of(richness);
  }
  const auto layers = layers_by_worth(*setup.selection);
  for (const auto& layer : layers) {
    if (const auto& parameter_block = parameter_blocks[layer.parameter_blocks.front()];
        !parameter_block.subset.defined() && find_structure("kron")->applies_to(parameter_block)) {
      try_raise(layer.parameter_blocks, as_kron);
    }
  }
  for (const auto& layer : layers) {
    try_raise(layer.parameter_blocks, as_full);
  }
  return mix_of(richness);
}

}  // namespace laplace::detail
