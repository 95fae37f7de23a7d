#pragma once

#include <memory>

/// Temporary changes to cuDNN's settings, which belong to the whole process. Each function returns a token. When the
/// last token for a setting is destroyed, on any thread, the application's own value is restored.
namespace laplace::detail {

/// Turns off TF32, cuDNN's default, so that float32 convolutions keep 23 bits of mantissa and not 10.
std::shared_ptr<void> hold_cudnn_at_float32();

/// Turns cuDNN off, so that recurrent layers run on LibTorch's own kernels. cuDNN's have no derivative in evaluation
/// mode, no second derivative at all, and copy weights that do not lie in one flat buffer on every call, with a
/// warning.
std::shared_ptr<void> hold_cudnn_off();

}  // namespace laplace::detail
