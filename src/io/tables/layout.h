#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "io/bytes.h"

namespace laplace::detail {

/// How a table is laid out in its file.
struct TableLayout {
  char separator = ',';
  std::int64_t header_line = 0;      ///< The rows start below it.
  bool has_title = false;            ///< Whether something stands above the header.
  std::vector<std::string> names{};  ///< Up to the last column that has one. Without a header they are "1", "2", ...
};

/// Works the layout out from the first rows. `expected` are names that the header should hold, and `header_line` is
/// ReadOptions::header. Throws invalid_data or invalid_file.
TableLayout find_layout(const Bytes& bytes, const std::vector<std::string>& expected,
                        std::optional<std::int64_t> header_line);

}  // namespace laplace::detail
