#pragma once

#include <cstdint>

#include "core/backend.h"
#include "core/ops.h"
#include "jacobian/forward/op_call.h"

/// A convolution seen as a linear layer on patches of its input (im2col). The patches are the factor `a` of its
/// per-example gradients, and of its Kronecker factors (Grosse and Martens, 2016).
namespace laplace::detail {

/// The geometry of a convolution, with one entry for each spatial axis.
struct Convolution {
  Shape kernel{};
  Shape stride{};
  Shape padding{};  ///< Zeros before the first value. The zeros after the last follow from the output's size.
  Shape dilation{};
  std::int64_t groups = 1;
  bool transposed = false;
};

/// Reads the geometry from the arguments of an OpKind::convolution call.
Convolution convolution_of(const OpCall& call, const Tensor& weight);

/// The geometry of a two-dimensional convolution as linalg::convolve takes it, for a result of this spatial `size`.
Window window_of(const Convolution& convolution, at::IntArrayRef size);

/// The patches of `images` [N, channels, ...] that the kernel covers, as [N, channels · kernel, positions...].
/// `positions` is the spatial shape of the convolution's output.
Tensor patches(const Tensor& images, const Convolution& convolution, at::IntArrayRef positions);

/// Some of the patches that `patches` gives, without forming the others: [N, channels · kernel, S]. `chosen` [N, S]
/// holds each image's own indices into the flattened `positions`.
Tensor patches_at(const Tensor& images, const Convolution& convolution, at::IntArrayRef positions,
                  const Tensor& chosen);

}  // namespace laplace::detail
