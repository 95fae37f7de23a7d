#pragma once

#include <ATen/core/Tensor.h>

#include <cstdint>
#include <optional>
#include <string>

#include "core/backend.h"

/// The CUDA back end, as src/linalg/ sees it: finding GPUs, their routines, their memory and copies to them. A build
/// without CUDA links absent.cpp, which finds no device.
namespace laplace::detail::cuda {

/// Why this build on this host can use no GPU; nothing if it can.
std::optional<std::string> obstacle();

/// The number of usable GPUs: 0 whenever obstacle() gives a reason.
int device_count();

/// The versions of the CUDA libraries and the driver, in words, or a remark that the build has no CUDA.
std::string versions();

// The functions below need a GPU that exists. A device with no index means the current GPU.

/// `device` with an explicit index: the current GPU's, if it had none.
at::Device resolve(at::Device device);

/// The GPU's name, architecture and memory, such as "NVIDIA H100, sm_90, 79.1 GiB".
std::string describe(at::Device device);

const Backend& backend();

/// The bytes that this process may use on the GPU: its free memory plus what LibTorch has already reserved, capped by
/// LibTorch's per-process memory fraction.
std::int64_t memory_limit(at::Device device);

/// Copies a host tensor to the GPU through pinned memory, on a stream of its own, so that the copy overlaps the work
/// that is already queued. Later work on the current stream waits for it. The caller may reuse `tensor` at once.
at::Tensor upload(const at::Tensor& tensor, at::Device device);

}  // namespace laplace::detail::cuda
