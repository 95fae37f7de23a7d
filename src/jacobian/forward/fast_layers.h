#pragma once

#include "jacobian/forward/op_call.h"

namespace laplace::detail {

/// Runs a float32 linear layer or convolution that needs no graph by this library's products, for the sizes at which
/// they are the faster on a CPU. False if it leaves the call to LibTorch.
bool run_fast_layer(const OpCall& call);

}  // namespace laplace::detail
