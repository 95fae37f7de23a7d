#pragma once

#include <laplace/options.h>

#include <cstdint>

#include "core/ops.h"
#include "likelihood/table.h"

namespace laplace::detail {

/// Independent Gaussians over the logits of n terms.
struct LogitGaussian {
  Likelihood likelihood = Likelihood::classification;
  Tensor mean{};        ///< [n, C].
  Tensor variance{};    ///< [n, C].
  Tensor covariance{};  ///< [n, C, C], where needs_covariance says so. Else the logits are taken as independent.
  /// If the C logits are a shortlist of more: the logarithm of how many classes each stands for, [C]. Else undefined.
  Tensor log_counts{};
};

/// The same standard normal draws serve every term, so a result does not depend on the term's place in the data.
struct Draws {
  std::int64_t count = 1000;
  std::uint64_t seed = 0;
};

/// Throws invalid_argument if the link cannot serve the likelihood.
void require_link(Link link, Likelihood likelihood);

/// Link::mc also stands for the mutual information.
bool needs_covariance(Link link, Likelihood likelihood);

/// Logits [n, C] whose softmax, or sigmoid, is the link's predictive distribution.
Tensor link_logits(Link link, const LogitGaussian& gaussian, const Draws& draws);

/// The entropy of the mean prediction less the mean entropy: [n, 1], or [n, C] for independent labels.
/// For one class among many with no covariance it costs O(C): only the likeliest classes are sampled.
Tensor mutual_information(const LogitGaussian& gaussian, const Draws& draws);

/// The softmax along the last axis, or the sigmoid.
Tensor probabilities(Likelihood likelihood, const Tensor& logits);

/// Both are of probabilities along the last axis, which stays with size 1; or of each independent probability.
Tensor confidence_of(Likelihood likelihood, const Tensor& probs);
Tensor entropy_of(Likelihood likelihood, const Tensor& probs);

}  // namespace laplace::detail
