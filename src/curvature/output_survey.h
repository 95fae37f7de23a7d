#pragma once

#include <laplace/options.h>

#include "core/notes.h"
#include "jacobian/forward/runner.h"
#include "jacobian/weights/last_layer.h"

namespace laplace::detail {

/// Runs the network on the first rows of a fit to learn how to read its output, and sets the runner's OutputForm: which
/// axis holds the classes, whether a final softmax or sigmoid is left off, and whether the examples of a batch affect
/// each other. Returns what was found about the last layer.
///
/// Throws unsupported_network for a network that is random, normalises by batch statistics, or gives probabilities
/// whose logits cannot be recovered. Throws invalid_data or invalid_argument if the data or the options do not suit the
/// output.
Ending survey_output(Runner& runner, const Tensors& inputs, const Tensor& targets, const Options& options,
                     Notes& notes);

}  // namespace laplace::detail
