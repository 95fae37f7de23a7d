#pragma once

#include <c10/core/Device.h>

#include <string>
#include <vector>

#include "core/backend.h"

namespace laplace::detail::linalg {

/// A back end after its self-check, which runs before its first use on a device, so that a faulty routine is replaced
/// and never gives wrong numbers.
struct CheckedBackend {
  Backend routines;                   ///< No entry is null.
  std::vector<std::string> passed;    ///< The names of the back end's own routines that were kept.
  std::vector<std::string> warnings;  ///< One for each routine that failed and was replaced by ATen's.
};

/// Runs each of the candidate's routines on small inputs on `device`, in float32 and float64, and compares the results
/// with ATen's on the CPU. A routine that disagrees, throws or is null is replaced by ATen's.
CheckedBackend check_backend(const Backend& candidate, at::Device device);

/// The result of check_backend for the device's own back end. It is computed once in each process.
const CheckedBackend& checked_backend_for(at::Device device);

}  // namespace laplace::detail::linalg
