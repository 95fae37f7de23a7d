#pragma once

#include <vector>

#include "api/state.h"
#include "predictive/links.h"

namespace laplace::detail {

/// A prior, a noise and a temperature as the user gives them.
struct GivenHyperparameters {
  Prior prior;
  Tensor sigma;  ///< One value.
  double temperature = 1;
};

/// Replaces the state's prior, noise and temperature, and tunes nothing.
void set_hyperparameters(State& state, const GivenHyperparameters& given);

/// The state's hyperparameters, with the prior's precision in the shortest form that Prior takes.
GivenHyperparameters hyperparameters_of(const State& state);

/// The log evidence under `given`, as a float64 scalar on the CPU. Autograd can take its first derivatives in the prior
/// precision δ, the prior's mean μ and the noise σ. With γ the number of weights under a precision δ that the data
/// determine, and the other symbols of tuning/evidence.h:
///
///   ∂/∂δ = (γ / δ − ‖θ − μ‖²) / 2,   ∂/∂μ = δ (θ − μ),   ∂/∂σ = (Σγ + (2ℓ / σ² − n) / T) / σ
///
/// As in laplace-torch, and unlike in Evidence::at, the temperature T also divides the term n log(σ √(2π)).
Tensor differentiable_evidence(const State& state, const GivenHyperparameters& given);

/// The summed negative log likelihood of `held_out` under each of the scalar `precisions`, from one pass over it.
std::vector<double> held_out_losses(const State& state, const Data& held_out, const std::vector<double>& precisions,
                                    Link link, const Draws& draws);

}  // namespace laplace::detail
