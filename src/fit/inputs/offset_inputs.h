#pragma once

#include "fit/fit.h"

namespace laplace::detail {

/// Warns if the first layer's inputs lie far from zero for their spread, while the structure treats that layer's weight
/// and bias as independent (`diag`, `kron` and `ekfac`). The data then determine little more than one combination of
/// the two, so ignoring their correlation is badly overconfident. `first_layer` has the indices of that layer's
/// parameters, and `inputs` the fit's first rows.
void warn_of_offset_inputs(const Runner& runner, const Fit& fit, const std::vector<std::size_t>& first_layer,
                           const Tensors& inputs, Notes& notes);

}  // namespace laplace::detail
