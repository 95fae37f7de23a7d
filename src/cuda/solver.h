#pragma once

#include <ATen/core/Tensor.h>

#include <optional>

#include "core/backend.h"

/// Backend::eigh and Backend::cholesky for a GPU, by cuSOLVER; core/backend.h gives their shapes. Each blocks until the
/// GPU has finished, since it must read cuSOLVER's status.
namespace laplace::detail::cuda {

std::optional<Eigenpairs> eigh(const at::Tensor& lowers);
std::optional<at::Tensor> cholesky(const at::Tensor& lower);

}  // namespace laplace::detail::cuda
