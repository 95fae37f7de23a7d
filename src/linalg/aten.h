#pragma once

#include "core/backend.h"

namespace laplace::detail::linalg {

/// The reference back end, with every routine in plain ATen ops. It works on any device and on empty operands, and
/// autograd can differentiate it, so it is the fallback for the CPU and CUDA back ends.
const Backend& aten_backend();

}  // namespace laplace::detail::linalg
