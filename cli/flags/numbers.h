#pragma once

#include <charconv>
#include <cmath>
#include <cstdint>
#include <optional>
#include <string_view>

namespace laplace::cli {

/// Parses all of `typed` as one finite number, or gives nothing. Unlike CLI11's own conversion, it takes no octal or
/// hexadecimal, and never rounds or wraps an integer.
template <typename Number>
std::optional<Number> number_in(std::string_view typed) {
  Number value{};
  const auto [end, error] = std::from_chars(typed.data(), typed.data() + typed.size(), value);
  const bool is_valid = error == std::errc() && end == typed.data() + typed.size() && std::isfinite(value);
  return is_valid ? std::optional(value) : std::nullopt;
}

/// Parses all of `digits` as a decimal integer of at least 0, or gives nothing.
inline std::optional<std::int64_t> whole_number(std::string_view digits) {
  const auto number = number_in<std::int64_t>(digits);
  return number >= 0 ? number : std::nullopt;
}

}  // namespace laplace::cli
