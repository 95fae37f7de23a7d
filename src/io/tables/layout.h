#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "io/bytes.h"

namespace laplace::detail {

/// A table's separator and header, which the reader detects before it reads the rows.
struct TableLayout {
  char separator = ',';
  std::int64_t header_line = 0;  ///< Counted from 1; 0 if there is no header. The rows start below it.
  bool has_title = false;        ///< Whether other text, such as a title, stands above the header.
  /// The column names, up to the last that is not blank; "1", "2", ... with no header.
  std::vector<std::string> names{};
};

/// Works the layout out from the first rows. `expected` are names that the header should hold, and `header_line` is
/// ReadOptions::header. Throws invalid_data or invalid_file.
TableLayout find_layout(const Bytes& bytes, const std::vector<std::string>& expected,
                        std::optional<std::int64_t> header_line);

}  // namespace laplace::detail
