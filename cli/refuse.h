#pragma once

#include <fmt/format.h>
#include <laplace/error.h>

namespace laplace::cli {

/// Ends the command because of a fault in its arguments: throws invalid_argument, with a message formatted as by
/// fmt::format. main prints the message and exits with status 2.
template <typename... Args>
[[noreturn]] void refuse(fmt::format_string<const Args&...> pattern, const Args&... args) {
  throw Error(ErrorCode::invalid_argument, fmt::vformat(pattern, fmt::make_format_args(args...)));
}

}  // namespace laplace::cli
