#include "fit/inputs/offset_inputs.h"

#include <algorithm>

namespace laplace::detail {
namespace {

/// How many deviations the vectors `a` [n, I] lie from 0. A few rows cannot judge each of many features, or one that
/// does not vary in them.
double offset_of(const Tensor& a) {
  constexpr std::int64_t most_judged_alone = 64;
  const auto values = a.to(at::kCPU, at::kDouble);
  const auto means = values.mean(0).abs();
  const auto deviations = values.std(at::IntArrayRef(0));
  const auto together = norm_of(means) / norm_of(deviations);
  if (!std::isfinite(together)) {
    return 0;
  }
  const auto each = (means / deviations).nan_to_num(0, 0).max().item<double>();
  return std::max(together, a.size(1) <= most_judged_alone ? each / 2 : 0);
}

}  // namespace

void warn_of_offset_inputs(const Runner& runner, const Fit& fit, const std::vector<std::size_t>& first_layer,
                           const Tensors& inputs, Notes& notes) {
  constexpr std::int64_t least_rows = 4;
  constexpr double largest_offset = 2.5;
  const auto& parameter_blocks = fit.selection->parameter_blocks;
  const auto bias = std::ranges::find_if(parameter_blocks, [&](const ParameterBlock& parameter_block) {
    return parameter_block.layer_matrix >= 0 && std::ranges::count(first_layer, parameter_block.range.parameter) > 0;
  });
  if (bias == parameter_blocks.end() || fit.mask_input >= 0 || inputs.front().size(0) < least_rows ||
      runner.most_rows() < least_rows) {
    return;
  }
  const auto structure = fit.mix.name_at(*fit.selection, bias->layer_matrix);
  if (structure != "kron" && structure != "ekfac" && structure != "diag") {
    return;
  }
  const auto& weight = parameter_blocks[bias->layer_matrix].range;
  auto own = fit.selection->with_no_weights();
  own.treatments[weight.parameter] = Treatment::factored;
  Linearization::Context context{.runner = runner, .selection = own};
  const Linearization linearization(context, take_rows(inputs, 0, runner.most_rows()));
  for (const auto& use : linearization.hooks().uses()) {
    if (use.rule != Rule::linear || use.range != weight || use.input.dim() < 2) {
      continue;
    }
    if (offset_of(use.input.movedim(use.feature_axis, -1).flatten(0, -2)) > largest_offset) {
      notes.warn(
          "the inputs of '{}' lie far from 0 for their spread, and the {} structure keeps that weight apart from its "
          "bias, so the variances away from the data can be many times too small; use the full structure, or centre "
          "the inputs inside the network",
          runner.parameters().all()[weight.parameter].name, structure);
    }
    return;
  }
}

}  // namespace laplace::detail
