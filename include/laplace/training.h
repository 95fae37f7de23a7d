#pragma once

#include <ATen/core/Tensor.h>

#include <cstdint>
#include <functional>
#include <map>

namespace laplace {

/// A regulariser for the user's own training loop. Each call gives the negative log prior, up to a constant, at the
/// network's current weights, as a scalar that autograd can differentiate. It is on the scale of the loss summed over
/// the whole data set: divide it by the number of examples to add it to a mean loss.
using Penalty = std::function<at::Tensor()>;

/// The schedule of Laplace::train, which alternates the user's training epochs with fits that update the prior.
struct Training {
  std::int64_t epochs = 100;
  std::int64_t burn_in = 0;  ///< Epochs before the first update of the prior, whose precision starts at 1.
  std::int64_t every = 1;    ///< Epochs between two fits. The last epoch is always followed by one.
};

/// What Laplace::train tells the user's function about one epoch. That function should minimise
///
///     (loss summed over the data) / sigma_noise² + prior()
struct Epoch {
  std::int64_t number = 0;  ///< Counts from 1.
  Penalty prior{};          ///< The current prior's penalty on the chosen weights.
  double sigma_noise = 1;   ///< The current standard deviation of the noise; 1 except in regression.
};

/// What Laplace::train found.
struct Trained {
  std::int64_t best_epoch = 0;  ///< The epoch with the highest evidence, whose weights the network now has.
  std::map<std::int64_t, double> log_evidence{};  ///< By epoch number, for each epoch that was followed by a fit.
};

}  // namespace laplace
