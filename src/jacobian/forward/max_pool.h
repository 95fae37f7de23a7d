#pragma once

#include "jacobian/forward/op_call.h"

/// Max pooling on the CPU: a faster forward pass for the usual 2 × 2 window, and the Tape's backward pass.
namespace laplace::detail {

/// Runs an OpKind::max_pool call, with LibTorch's result. If `places` is not null, it gets each maximum's flat index in
/// its input plane, as int64 in the result's shape, and the call always runs. Otherwise returns false, with the call
/// untouched, unless the 2 × 2 kernel applies and no gradient is needed.
bool run_max_pool(const OpCall& call, Tensor* places);

/// The backward pass of a max pooling for K cotangents at once. Sends each value of `g` [B, K, channels, pooled...] to
/// the place of its maximum in a result of `shape` [B, K, channels, plane...]. `places` is from run_max_pool. If
/// `factors` [B, channels, plane...] is defined, it multiplies the result.
Tensor unpool(const Tensor& g, const Tensor& places, const Tensor& factors, at::IntArrayRef shape);

}  // namespace laplace::detail
