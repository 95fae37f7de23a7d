#pragma once

#include "jacobian/forward/op_call.h"

namespace laplace::detail {

/// Runs a call of the kind `max_pool` on the CPU, as LibTorch would but faster. With `places`, also gives where each
/// maximum is in its plane. False if it leaves the call to LibTorch.
bool run_max_pool(const OpCall& call, Tensor* places);

/// Sends each of `g` [B, K, C, pooled...] to the place of its maximum, in a tensor of this shape [B, K, C, plane...].
/// If `factors` [B, C, plane...] is defined, it multiplies the result.
Tensor unpool(const Tensor& g, const Tensor& places, const Tensor& factors, at::IntArrayRef shape);

}  // namespace laplace::detail
