#pragma once

#include <laplace/options.h>

#include "core/notes.h"
#include "jacobian/forward/runner.h"
#include "jacobian/weights/last_layer.h"

namespace laplace::detail {

/// Completes the runner's OutputForm from the first rows of the data, and says how the network ends.
/// Throws unsupported_network, invalid_data or invalid_argument.
Ending survey_output(Runner& runner, const Tensors& inputs, const Tensor& targets, const Options& options,
                     Notes& notes);

}  // namespace laplace::detail
