#pragma once

#include "curvature/products.h"
#include "posterior/posterior.h"

/// The first step of a prediction. With the network linearised in its weights, each output vector is Gaussian (Foong et
/// al., 2019; Immer, Korzepa and Bauer, 2021):
///
///   mean = f(x, θ)  [C],   covariance = J P⁻¹ Jᵀ  [C, C]
///
/// where J is the vector's Jacobian and P the posterior precision. For classifiers, links.h then gives probabilities.
namespace laplace::detail {

/// Gaussians over the outputs of B examples, each with `terms` output vectors of C values, under each of M multiples of
/// the prior precision.
struct Moments {
  Shape shape{};        ///< Shape of the output as the network returns it.
  Tensor mean{};        ///< [B, terms, C].
  Tensor variance{};    ///< [M, B, terms, C].
  Tensor covariance{};  ///< [M, B, terms, C, C]; undefined unless requested.
  /// [M, B, terms, C]: variances to use when a softmax's logits are treated as independent (see Contrasts). Only
  /// FastMoments sets it, on request.
  Tensor independent_variance{};
};

/// Computes the exact moments of one batch. This takes up to one backward pass for each output value, or none if the
/// only chosen layer gives the output. FastMoments is the cheaper estimate.
Moments predict_moments(Linearization::Context& context, const Posterior& posterior, const Tensors& inputs,
                        Multipliers multipliers, bool with_covariance);

/// Concatenates the results for consecutive parts of a batch. `spreads` holds variances, or covariances if
/// `are_covariances`, in the shapes of Moments. Axis 0 of `output_shape` is replaced by the total number of examples.
Moments joined_moments(const Shape& output_shape, const Tensors& means, const Tensors& spreads, bool are_covariances);

/// Posterior::head_covariance under each multiplier: [M, rows, C, C].
Tensor head_covariances(const Posterior& posterior, const Head& head, Multipliers multipliers);

}  // namespace laplace::detail
