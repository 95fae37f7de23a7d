#pragma once

#include "fit/fit.h"

namespace laplace::detail {

/// Warns if the network's first layer has a weight and a bias that the fit keeps apart, and `inputs` reach it far from
/// 0. The data then settle little more than one sum of the two, and treating each as settled is badly overconfident.
void warn_of_offset_inputs(const Runner& runner, const Fit& fit, const std::vector<std::size_t>& first_layer,
                           const Tensors& inputs, Notes& notes);

}  // namespace laplace::detail
