#pragma once

#include <laplace/options.h>

#include <cstddef>
#include <vector>

#include "core/ops.h"
#include "model/model.h"

namespace laplace::detail {

/// What the user chose of one parameter.
struct Chosen {
  std::size_t parameter = 0;
  Tensor subset{};  ///< Ascending places in the flattened parameter, on the CPU; undefined for all of it.
};

/// Whether single weights are chosen, rather than whole parameters.
inline bool is_subnetwork(const Weights& weights) {
  return weights.kind() >= Weights::Kind::subnetwork;
}

/// What some choices rest on.
struct Grounds {
  std::vector<std::size_t> last_layer{};
  std::uint64_t seed = 0;
  /// For Weights::largest_variance, the result of least_indices. Without it, all the candidates are chosen.
  Shape least_curved{};
};

/// In the order of the parameters, and never empty. Throws invalid_argument.
std::vector<Chosen> choose_weights(const Weights& weights, const std::vector<Parameter>& parameters,
                                   const Grounds& grounds);

/// The places of the `count` least of `values`. Ties go to the lower index.
Shape least_indices(const Tensor& values, std::int64_t count);

}  // namespace laplace::detail
