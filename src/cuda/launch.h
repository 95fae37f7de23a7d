#pragma once

#include <cuda_runtime_api.h>

namespace laplace::detail::cuda {

/// Queues one of the kernels of kernels.h on a stream of the current device, and returns the launch's status. It is
/// defined in launch.cu, the only file that nvcc compiles, where each kernel needs an explicit instantiation.
template <typename Kernel>
cudaError_t launch(const Kernel& kernel, cudaStream_t stream);

}  // namespace laplace::detail::cuda
