#pragma once

#include <c10/core/Device.h>

#include "core/backend.h"

namespace laplace::detail::linalg {

/// The routines that linalg.h's functions use on `device`: its own back end's where they passed the self-check, and
/// ATen's otherwise. No entry is null.
const Backend& backend_for(at::Device device);

}  // namespace laplace::detail::linalg
