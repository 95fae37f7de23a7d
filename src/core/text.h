#pragma once

#include <c10/core/ScalarType.h>
#include <c10/util/ArrayRef.h>
#include <fmt/format.h>
#include <laplace/error.h>

#include <exception>
#include <string>
#include <string_view>
#include <vector>

// Formats the library's messages and errors.
namespace laplace::detail {

/// fmt::vformat, out of line.
std::string format_arguments(fmt::string_view pattern, fmt::format_args arguments);

/// Formats like fmt::format, but the formatting code is compiled once instead of in every file.
template <typename... Args>
std::string text(fmt::format_string<const Args&...> pattern, const Args&... args) {
  return format_arguments(pattern, fmt::make_format_args(args...));
}

/// Throws an Error. If an exception is being handled, it is nested in the Error as its cause.
[[noreturn]] void throw_error(ErrorCode code, const std::string& message);

/// Throws an Error with this code, and a message formatted as by fmt::format.
template <typename... Args>
[[noreturn]] void fail(ErrorCode code, fmt::format_string<const Args&...> pattern, const Args&... args) {
  throw_error(code, format_arguments(pattern, fmt::make_format_args(args...)));
}

/// Formats a shape as in "[2, 3]", with "any" for a size of -1.
std::string shape_text(c10::IntArrayRef shape);
/// Formats a size as in "1.5 GiB".
std::string bytes_text(double bytes);
/// The name of a type, such as "float32".
std::string dtype_text(c10::ScalarType dtype);
/// Joins at most `most` items and counts the rest, as in "a, b, c and 4 more".
std::string list_text(const std::vector<std::string>& items, std::size_t most = 12);
/// An exception's message, without the stack trace that LibTorch appends.
std::string reason(const std::exception& error);

}  // namespace laplace::detail
