#pragma once

#include <memory>

/// cuDNN's settings belong to the whole process. Each token holds one of them, and the last token to go, from any
/// thread, puts back what the host had set.
namespace laplace::detail {

/// Float32 convolutions then keep all their 23 bits of mantissa, where TF32, cuDNN's default, keeps 10.
std::shared_ptr<void> hold_cudnn_at_float32();

/// Recurrent layers then run on LibTorch's own kernels. cuDNN's have no derivative in evaluation mode, no second
/// derivative at all, and copy weights that do not lie in one flat buffer on every call, with a warning.
std::shared_ptr<void> hold_cudnn_off();

}  // namespace laplace::detail
