#pragma once

#include "core/ops.h"

namespace laplace::detail {

/// Coefficients u [B, terms, C] such that uᵀf is the top class's lead: its logit minus the softmax-weighted mean of the
/// other logits. The top class and the softmax come from `logits` [B, terms, C].
Tensor lead_weights(const Tensor& logits);

/// Differences between logits, whose variances a fast prediction uses in place of the logits' [C, C] covariance.
///
/// Much of a logit's variance can be common to all classes, and a softmax ignores that part. Treating the logits as
/// independent with their full variances would overstate the mutual information many times. A difference cancels the
/// common part, so its variance is the right one to give an independent logit.
class Contrasts {
 public:
  /// `logits` [B, terms, C] is the network's output, which fixes the top class and the softmax p.
  explicit Contrasts(const Tensor& logits);

  /// Maps a change d of the logits, [B, terms, C], to its contrasts in the same shape: dᵢ − pᵀd, or for the top class
  /// the change in its lead (see lead_weights). Each is scaled so that independent changes of variance v give variance
  /// v.
  [[nodiscard]] Tensor of(const Tensor& move) const;

 private:
  Tensor leading_;
  Tensor lead_weights_;
  Tensor probs_;
  Tensor scales_;
};

}  // namespace laplace::detail
