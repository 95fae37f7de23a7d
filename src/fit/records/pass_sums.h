#pragma once

#include <cstdint>
#include <memory>
#include <optional>

#include "likelihood/totals.h"
#include "posterior/sums.h"

namespace laplace::detail {

/// Everything that one pass of a fit adds up over its rows.
struct PassSums {
  std::int64_t rows = 0;
  Totals totals{};  ///< The loss and the targets' statistics.
  /// Whether a classifier gave any output outside [0, 1], as logits do. Empty for any other network.
  std::optional<bool> beyond_probabilities{};
  std::unique_ptr<CurvatureSums> curvature{};  ///< Null in a pass that sums only the totals.

  /// Adds the sums of other rows of the same pass.
  void add(PassSums other);

  /// Hands over the sums for a shard, a checkpoint or another process, and leaves them at zero.
  Record take_stored();
  /// Adds what take_stored gave in a fit with this likelihood and this many outputs. Throws invalid_file.
  void add_stored(const Record& stored, Likelihood likelihood, std::int64_t classes);
};

/// Returns stored sums on the CPU and in float64, so that adding many of them loses no accuracy.
Record widened(const Record& stored);

}  // namespace laplace::detail
