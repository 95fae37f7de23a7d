#pragma once

#include <laplace/export.h>

#include <stdexcept>
#include <string>

namespace laplace {

/// What kind of failure an Error reports.
enum class ErrorCode {
  invalid_argument,     ///< An option or argument is out of range, or two of them contradict each other.
  invalid_data,         ///< Inputs or targets have a wrong shape, type or value.
  invalid_file,         ///< A file is missing, damaged, of another format or past a limit.
  unsupported_network,  ///< The network cannot be read, differentiated or stored.
  not_fitted,           ///< The call needs a fit first.
  weights_changed,      ///< The network's weights are not the ones that were fitted.
  too_large,            ///< The job does not fit the memory budget.
  unavailable_device,   ///< This build or this host has no such device.
  numerical,            ///< A factorisation failed, or a result is not finite.
  io,                   ///< A file could not be written.
  cancelled,            ///< Execution::cancelled returned true.
  internal,             ///< LibTorch or this library failed in another way.
};

/// The one exception type that the library throws. Its message says where the fault is, what was found and what to do.
class LAPLACE_API Error : public std::runtime_error {
 public:
  Error(ErrorCode code, const std::string& message) : std::runtime_error(message), code_(code) {}

  /// The kind of failure. Programs should act on this code: the message is for people, and may change.
  [[nodiscard]] ErrorCode code() const noexcept { return code_; }

 private:
  ErrorCode code_;
};

}  // namespace laplace
