#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace laplace::detail {

/// The finite number in a cell, with `mark` as its decimal mark. True and false are 1 and 0.
std::optional<double> parse_number(std::string_view cell, char mark);

/// Whether it is a number with either mark.
bool is_number(std::string_view cell);

/// Whether its one mark could as well stand between thousands, as in 1,234 or 12.345.
bool could_be_thousands(std::string_view cell);

/// Why parse_number refuses the cell, and what to do about it.
std::string why_not_a_number(const std::string& cell, char mark);

}  // namespace laplace::detail
