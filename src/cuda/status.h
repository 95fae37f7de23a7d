#pragma once

#include <cublas_v2.h>
#include <cuda_runtime_api.h>
#include <cusolver_common.h>

#include <string_view>

/// Turns the status of a CUDA, cuBLAS or cuSOLVER call into an exception whose message names `call`. Running out of
/// memory throws c10::OutOfMemoryError, as LibTorch's own ops do, so that the caller can try a smaller batch. Any other
/// failure throws an Error with the code internal.
namespace laplace::detail::cuda {

void check(cudaError_t status, std::string_view call);
void check(cublasStatus_t status, std::string_view call);
void check(cusolverStatus_t status, std::string_view call);

}  // namespace laplace::detail::cuda
