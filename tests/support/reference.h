#pragma once

#include <gtest/gtest.h>

#include "support/zoo.h"

/// The dense reference that tests compare the library with: the Laplace approximation with every Jacobian and every
/// matrix written out, in float64. It is slow, and easy to trust. In the shapes, `terms` counts the output vectors of
/// all examples (one for each example, token or pixel), and C is their length.
namespace laplace::test {

/// A network's outputs, and their Jacobian in all its weights.
struct Linearised {
  Tensor output;    ///< [terms, C], over all examples.
  Tensor jacobian;  ///< [terms, C, weights], over all the network's parameters.
};

/// Computes the outputs and the Jacobian by plain autograd, one example and one output at a time.
Linearised linearise(const Case& c, const Tensors& inputs);

/// All of the network's parameters as one float64 vector.
Tensor flat_weights(const Case& c);
/// The indices into flat_weights of the parameters whose names start with `prefix`.
Tensor places_of(const Case& c, const std::string& prefix = "");
/// The indices into flat_weights that `weights` chooses. The last layer must be called "head", and any choice of single
/// weights is taken for largest_magnitude.
Tensor places_of(const Case& c, const Weights& weights);

/// The loss of `output` [terms, C] against the case's targets, summed over all output vectors.
Tensor total_loss(const Case& c, const Tensor& output);

/// For each output vector, a matrix R [K, C] such that RᵀR is the loss's curvature in the outputs: [terms, K, C].
Tensor output_roots(const Case& c, const Tensor& output, Curvature curvature);

/// A dense posterior for a Case, which must outlive it. Its precision is curvature / (σ^sigma_power · T) + diag(prior).
struct Reference {
  /// Computes the exact curvature over the weights whose indices into flat_weights are `chosen`.
  Reference(const Case& source, Tensor chosen, Curvature kind = Curvature::ggn);

  /// Keeps only the curvature's diagonal for diag, or its largest eigenpairs for lowrank. Other structures change
  /// nothing.
  void reduce(const Structure& structure);

  [[nodiscard]] Tensor precision() const;
  /// The log evidence.
  [[nodiscard]] double evidence() const;
  /// The predictive covariance J P⁻¹ Jᵀ of each output vector for `inputs`: [terms, C, C].
  [[nodiscard]] Tensor covariance(const Tensors& inputs) const;
  /// Takes the prior precision, noise and temperature from the summary.
  void adopt(const Summary& summary);

  const Case& c;
  Tensor places;                                   ///< The chosen weights' indices into flat_weights.
  Tensor curvature;                                ///< [chosen, chosen].
  double loss = 0;                                 ///< Summed over the training data.
  double values = 0;                               ///< The number of target values in a regression; otherwise 0.
  double sigma_power = 2;                          ///< 4 for the empirical Fisher.
  Tensor prior = torch::ones({}, torch::kDouble);  ///< The precision: one value, or one for each weight.
  Tensor prior_mean = torch::zeros({}, torch::kDouble);
  double sigma = 1;
  double temperature = 1;
};

/// The posterior's precision matrix, from the gradient of its log density.
Tensor precision_of(const Laplace& posterior);

/// Reshapes an output, or a tensor of its shape, to float64 [terms, C] on the CPU.
Tensor as_terms(const Case& c, const Tensor& output);

/// For EXPECT_TRUE: the posterior matches the reference, to a relative `tolerance`, in its log evidence and in the
/// mean, variance and covariance for the case's test inputs.
testing::AssertionResult agrees(const Laplace& posterior, const Reference& reference, double tolerance = 1e-8);

}  // namespace laplace::test
