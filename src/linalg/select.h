#pragma once

#include <c10/core/Device.h>

#include "core/backend.h"

namespace laplace::detail::linalg {

/// The routines to use on the device. None is null.
const Backend& backend_for(at::Device device);

}  // namespace laplace::detail::linalg
