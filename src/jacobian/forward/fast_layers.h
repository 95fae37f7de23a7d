#pragma once

#include "jacobian/forward/op_call.h"

namespace laplace::detail {

/// Runs a linear layer or a convolution with this library's own kernels, where they are faster than LibTorch's: on a
/// CPU, in float32, at suitable sizes, and with no operand that needs a gradient. Returns true with the result on the
/// call's stack, or false with the call untouched.
bool run_fast_layer(const OpCall& call);

}  // namespace laplace::detail
