#pragma once

#include <memory>

#include "api/state.h"

/// Each gives a fit other hyperparameters.
namespace laplace::detail {

/// By the evidence and then, if there is `validation` data, by its NLL. What `tuning` leaves open comes from `before`.
std::shared_ptr<const Fitted> tuned(const State& state, const Fitted& before, Tuning tuning, const Data* validation);

/// Tunes a new fit as the state's options say, and makes it the state's.
void adopt_fit(State& state, const std::shared_ptr<const Fit>& fit);

/// The same for an update, which keeps the temperature, the link, and the prior's kind and mean.
void adopt_update(State& state, const std::shared_ptr<const Fit>& fit);

std::shared_ptr<const Fitted> with_prior(const State& state, const Prior& prior);

}  // namespace laplace::detail
