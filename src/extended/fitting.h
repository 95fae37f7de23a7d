#pragma once

#include "api/state.h"

/// The layer `extended` holds the mathematics that the Python package needs beyond the public C++ API. None of it is
/// public. Its functions work on the State of a Laplace object, and throw as that object's calls do.
namespace laplace::detail {

/// Fits without tuning, under a scalar prior precision and a noise that set_hyperparameters may replace. With
/// `is_update` the rows are added to the state's fit, even if the network has been trained further since then, as in
/// continual learning (Ritter, Botev and Barber, NeurIPS 2018).
void fit_untuned(State& state, const Data& data, double prior_precision, double sigma, bool is_update);

/// The indices of the chosen weights among all the weights of the network, flattened in the order of its parameters:
/// int64 [|θ|], ascending.
Tensor chosen_indices(const State& state);

/// The indices that `weights` picks among the network's trainable weights, for a rule that needs no data:
/// Weights::random or Weights::largest_magnitude.
Tensor indices_by_rule(const Model& model, const Weights& weights, std::uint64_t seed);

}  // namespace laplace::detail
