#pragma once

#include <laplace/options.h>

#include <cstdint>

#include "core/ops.h"
#include "core/record.h"

namespace laplace::detail {

/// Sums over the data that describe how well the network fits it. All are float64.
struct Totals {
  Tensor loss{};     ///< [C] where there is noise, for each output; else one value.
  Tensor counts{};   ///< [C]: how many targets each output has. For one class among many, one value.
  Tensor targets{};  ///< [C]: the sum of the targets, one-hot for classes.
  Tensor squares{};  ///< [C]: the sum of their squares, where there is noise.
  Tensor correct{};  ///< How many labels the network gets right, where there are classes.

  [[nodiscard]] Tensor mean_target() const { return targets / counts.clamp_min(1); }

  void add(const Totals& other);
  [[nodiscard]] Record store() const;
  /// Throws invalid_file.
  static Totals read(const Record& record, Likelihood likelihood, std::int64_t classes);
};

}  // namespace laplace::detail
