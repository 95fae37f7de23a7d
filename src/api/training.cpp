#include <laplace/laplace.h>

#include <algorithm>
#include <cmath>

#include "api/state.h"

// The calls that take part in the user's own training.
namespace laplace {

using detail::fail;
using detail::guarded;
using detail::Tensor;
using detail::Tensors;

namespace {

/// The chosen weights of each parameter block as they are now, with their graph.
Tensors live_weights(const detail::Model& model, const detail::Selection& selection) {
  const auto parameters = model.parameters();
  Tensors weights;
  for (const auto& parameter_block : selection.parameter_blocks) {
    const auto values =
        detail::Selection::attached_values(parameter_block, parameters[parameter_block.range.parameter].value);
    weights.push_back(values.to(at::promote_types(values.scalar_type(), at::kFloat)));
  }
  return weights;
}

Penalty prior_penalty(std::shared_ptr<const detail::Model> model, std::shared_ptr<const detail::Selection> selection,
                      std::vector<double> precisions) {
  return [model = std::move(model), selection = std::move(selection), precisions = std::move(precisions)] {
    const auto weights = live_weights(*model, *selection);
    Tensor sum;
    for (std::size_t i = 0; i < weights.size(); ++i) {
      detail::accumulate(sum, weights[i].square().sum() * (precisions[i] / 2));
    }
    return sum;
  };
}

Tensors tensors_of(const detail::Model& model) {
  Tensors tensors;
  for (const auto& list : {model.parameters(), model.buffers()}) {
    for (const auto& entry : list) {
      tensors.push_back(entry.value.detach());
    }
  }
  return tensors;
}

/// Moves a hyperparameter halfway to `to` in logarithms, by a factor of 3 at most. The evidence's optimum holds for the
/// current weights, so a whole step, taken before they adapt, would overshoot.
double damped(double from, double to) {
  constexpr double largest_factor = 3;
  return from * std::clamp(std::sqrt(to / from), 1 / largest_factor, largest_factor);
}

void validate(const Training& training, const Options& options, const Data& data) {
  if (training.epochs < 1 || training.every < 1 || training.burn_in < 0) {
    fail(ErrorCode::invalid_argument,
         "the training has {} epochs, a fit every {}, and a burn-in of {}; give at least 1, 1 and 0", training.epochs,
         training.every, training.burn_in);
  }
  if (options.prior_precision || options.execution.checkpoint || !data.description().repeatable) {
    fail(ErrorCode::invalid_argument,
         "training by the evidence fits many times and tunes the prior; give no prior precision, no checkpoint, and "
         "data that can be read more than once");
  }
}

}  // namespace

Penalty Laplace::penalty() const {
  return guarded([&] {
    const detail::Session session(*state_);
    const auto dtype = session.runner.options().dtype().toScalarType();
    Penalty result = [model = state_->model, fitted = state_->fitted, dtype,
                      centre = session.fit.selection->weights(session.runner.parameters(), dtype)] {
      return guarded([&] {
        const auto weights = at::cat(live_weights(*model, *fitted->fit->selection)).to(dtype);
        const auto offsets = (weights - centre.to(weights.device())).unsqueeze(0);
        return (fitted->posterior(weights.options())->squared_norms(offsets)[0] / 2).to(dtype);
      });
    };
    (void)result();  // a structure that has no precision says so now
    return result;
  });
}

Trained Laplace::train(const Data& data, const std::function<void(const Epoch&)>& run_epoch, const Training& training) {
  validate(training, state_->options, data);
  if (!run_epoch) {
    fail(ErrorCode::invalid_argument, "the function that runs an epoch is null; give one");
  }
  auto options = state_->options;
  options.prior = PriorKind::layerwise;
  options.execution.on_message = {};  // only the best epoch's matter
  Laplace trial(std::make_unique<State>(detail::State{.model = state_->model, .options = options}));
  trial.fit(data);  // finds the chosen weights, and any fault before the first epoch
  const auto selection = trial.state_->fitted->fit->selection;
  std::vector<double> precisions(selection->parameter_blocks.size(), 1);
  double sigma = options.sigma_noise.value_or(1);

  Trained trained;
  std::shared_ptr<const detail::Fitted> best;
  Tensors best_tensors;
  for (std::int64_t epoch = 1; epoch <= training.epochs; ++epoch) {
    run_epoch({.number = epoch, .prior = prior_penalty(state_->model, selection, precisions), .sigma_noise = sigma});
    if (epoch < training.epochs && (epoch < training.burn_in || (epoch - training.burn_in) % training.every != 0)) {
      continue;
    }
    trial.fit(data);
    const auto& fitted = trial.state_->fitted;
    // The parameter blocks of a parameter share its precision, and a later fit may cut it otherwise.
    const auto& parameter_blocks = fitted->fit->selection->parameter_blocks;
    for (std::size_t i = 0; i < precisions.size(); ++i) {
      const auto same = std::ranges::find(
          parameter_blocks, selection->parameter_blocks[i].range.parameter,
          [](const detail::ParameterBlock& parameter_block) { return parameter_block.range.parameter; });
      if (same != parameter_blocks.end()) {
        precisions[i] = damped(precisions[i], fitted->hyper.prior.per_block[same - parameter_blocks.begin()]);
      }
    }
    sigma = damped(sigma, fitted->hyper.sigma);
    trained.log_evidence[epoch] = fitted->hyper.log_evidence;
    if (!best || fitted->hyper.log_evidence > best->hyper.log_evidence) {
      best = fitted;
      trained.best_epoch = epoch;
      best_tensors = tensors_of(*state_->model);
      std::ranges::transform(best_tensors, best_tensors.begin(), [](const Tensor& tensor) { return tensor.clone(); });
    }
  }

  const auto tensors = tensors_of(*state_->model);
  for (std::size_t i = 0; i < tensors.size(); ++i) {
    tensors[i].copy_(best_tensors[i]);
  }
  state_->replace(best);
  state_->options.prior = PriorKind::layerwise;
  if (const auto& listener = state_->options.execution.on_message) {
    std::ranges::for_each(summary().messages, listener);
  }
  return trained;
}

}  // namespace laplace
