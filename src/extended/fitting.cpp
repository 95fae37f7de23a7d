#include "extended/fitting.h"

#include "api/tuner.h"
#include "api/validation.h"
#include "fit/driver.h"
#include "jacobian/weights/choice.h"

namespace laplace::detail {
namespace {

/// Where each parameter starts among all the network's weights.
Shape first_indices(const std::vector<Parameter>& parameters) {
  Shape firsts{0};
  for (const auto& parameter : parameters) {
    firsts.push_back(firsts.back() + weight_count(parameter.value));
  }
  return firsts;
}

}  // namespace

void fit_untuned(State& state, const Data& data, double prior_precision, double sigma, bool is_update) {
  auto fixed = state;
  fixed.options.prior_precision = prior_precision;
  const bool takes_sigma = has_noise(state.options.likelihood) && state.options.noise == Noise::shared;
  fixed.options.sigma_noise = takes_sigma ? std::optional(sigma) : std::nullopt;
  fixed.options.link = is_update ? state.require_fit().hyper.link : state.options.link;
  validate(fixed.options);
  guarded([&] {
    std::shared_ptr<const Fit> found;
    if (is_update) {
      auto earlier = *state.require_fit().fit;
      earlier.fingerprint = std::make_shared<Fingerprint>(*state.model);
      Runner runner(*state.model, state.options.execution.autocast, earlier.output);
      runner.set_examples(examples_of(earlier.likelihood));
      const PlainMode mode;
      found = std::make_shared<Fit>(update_curvature(runner, earlier, data, fixed.options));
    } else {
      Runner runner(*state.model, state.options.execution.autocast);
      const PlainMode mode;
      found = std::make_shared<Fit>(fit_curvature(runner, data, fixed.options));
    }
    // Advice about this prior would come too early, since it is usually tuned next.
    fixed.options.execution.on_message = nullptr;
    adopt_fit(fixed, found);
  });
  state.replace(fixed.fitted);
  state.version = fixed.version;
}

Tensor chosen_indices(const State& state) {
  const auto firsts = first_indices(state.model->parameters());
  Tensors parts;
  for (const auto& block : state.require_fit().fit->selection->parameter_blocks) {
    const auto places = block.subset.defined() ? block.subset.cpu() : at::arange(block.range.size);
    parts.push_back(places + firsts[block.range.parameter] + block.range.offset);
  }
  return std::get<0>(at::cat(parts).sort());
}

Tensor indices_by_rule(const Model& model, const Weights& weights, std::uint64_t seed) {
  return guarded([&] {
    const PlainMode mode;
    const auto parameters = model.parameters();
    const auto firsts = first_indices(parameters);
    Tensors parts;
    for (const auto& [parameter, subset] : choose_weights(weights, parameters, {.seed = seed})) {
      const auto places = subset.defined() ? subset.cpu() : at::arange(weight_count(parameters[parameter].value));
      parts.push_back(places + firsts[parameter]);
    }
    return at::cat(parts);
  });
}

}  // namespace laplace::detail
