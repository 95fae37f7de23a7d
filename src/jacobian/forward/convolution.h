#pragma once

#include <cstdint>

#include "core/backend.h"
#include "core/ops.h"
#include "jacobian/forward/op_call.h"

namespace laplace::detail {

/// The geometry of a convolution, with one entry for each spatial axis.
struct Convolution {
  Shape kernel{};
  Shape stride{};
  Shape padding{};  ///< Before the first value. What follows the last is whatever the output's size needs.
  Shape dilation{};
  std::int64_t groups = 1;
  bool transposed = false;
};

/// The geometry of a call of the kind `convolution`.
Convolution convolution_of(const OpCall& call, const Tensor& weight);

/// For two axes: the window that gives a result of this size.
Window window_of(const Convolution& convolution, at::IntArrayRef size);

/// What the kernel sees of `images` [N, channels, ...] at each of the `positions`: [N, channels · kernel,
/// positions...].
Tensor patches(const Tensor& images, const Convolution& convolution, at::IntArrayRef positions);

/// The patches at each image's own `chosen` [N, S] of the flattened `positions`: [N, channels · kernel, S].
Tensor patches_at(const Tensor& images, const Convolution& convolution, at::IntArrayRef positions,
                  const Tensor& chosen);

}  // namespace laplace::detail
