#pragma once

#include "jacobian/forward/op_call.h"

namespace laplace::detail {

/// Runs a convolution with this library's own kernel, where that is faster than LibTorch's: on a CPU, in float32, with
/// few channels or few images, and with no operand that needs a gradient. Returns true with the result on the call's
/// stack, or false with the call untouched.
bool run_fast_convolution(const OpCall& call);

}  // namespace laplace::detail
