#pragma once

#include "api/state.h"

/// Joint moments and draws of the network's outputs that autograd can differentiate in the inputs, as Bayesian
/// optimisation needs.
namespace laplace::detail {

/// Laplace::joint_covariance, J P⁻¹ Jᵀ, with its graph. It holds the whole Jacobian J [outputs, |θ|].
Tensor differentiable_joint_covariance(const State& state, const Inputs& inputs);

/// What is drawn together.
enum class Together : std::uint8_t {
  nothing,     ///< Each output value alone, from its variance.
  one_vector,  ///< The values of one output vector, from their covariance.
  all_rows,    ///< All outputs of all rows, from their joint covariance.
  network,     ///< All outputs of all rows, by running the network itself on each draw of the weights.
};

struct DrawOptions {
  std::int64_t count = 1;
  std::uint64_t seed = 0;
  Together together = Together::one_vector;
  bool as_probabilities = false;  ///< Applies the softmax or the sigmoid to a classifier's draws.
  bool differentiable = false;
};

/// Draws of the network's output under the posterior: [count, N, ...]. A covariance that rounding has left singular
/// gets up to 10⁻⁴ of its mean variance added to its diagonal.
Tensor output_draws(const State& state, const Inputs& inputs, const DrawOptions& options);

}  // namespace laplace::detail
