#pragma once

#include <ATen/core/Tensor.h>

#include <cstdint>
#include <functional>
#include <map>

namespace laplace {

/// Minus a log prior at the network's current weights, as one number that autograd can differentiate. It belongs
/// beside the loss summed over the whole data set: divide it by the number of rows to add it to a mean loss.
using Penalty = std::function<at::Tensor()>;

/// How long Laplace::train goes on.
struct Training {
  std::int64_t epochs = 100;
  std::int64_t burn_in = 0;  ///< Epochs before the prior first moves from a precision of 1.
  std::int64_t every = 1;    ///< Epochs between two fits. The last epoch always has one.
};

/// What one epoch of Laplace::train should minimise: the summed loss over sigma_noise², plus the prior.
struct Epoch {
  std::int64_t number = 0;  ///< From 1.
  Penalty prior{};          ///< Over the chosen weights.
  double sigma_noise = 1;   ///< 1 except in regression.
};

/// What Laplace::train found.
struct Trained {
  std::int64_t best_epoch = 0;                    ///< The one whose weights the network now has.
  std::map<std::int64_t, double> log_evidence{};  ///< After each epoch that had a fit.
};

}  // namespace laplace
