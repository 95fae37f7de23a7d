#pragma once

#include <cstdint>

#include "core/ops.h"

/// Compresses a large vocabulary to K representative classes for each output vector, so that held-out tuning need not
/// store a variance for every class.
///
/// Entry 0 is the true label. The other classes are sorted by logit and cut into bins of ranks that grow geometrically:
/// a top class has a bin of its own, and a later bin is represented by its middle class. The softmax's normaliser is
/// then Σ bin size · exp(logit), to within a fraction of a percent.
namespace laplace::detail {

/// Up to this many classes, a shortlist saves nothing.
constexpr std::int64_t most_classes_without_shortlist = 256;

/// Class numbers of each shortlist, int64 [B, terms, K], for `logits` [B, terms, C] and `labels` [B, terms]. K depends
/// only on C.
Tensor shortlist(const Tensor& logits, const Tensor& labels);

/// Log of the number of classes that each entry of a shortlist represents: float64 [K] on the CPU.
Tensor shortlist_log_counts(std::int64_t classes);

}  // namespace laplace::detail
