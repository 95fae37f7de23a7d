#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "io/bytes.h"

namespace laplace::detail {

/// A text file with no byte-order mark, and UTF-16 turned into UTF-8. Throws invalid_file if it is not text.
std::unique_ptr<ByteStream> open_text(const Bytes& bytes);

/// The text itself if it is UTF-8, and otherwise what it means in Windows-1252, which includes Latin-1.
std::string to_utf8(std::string_view raw);

/// Without the spaces, tabs and no-break spaces at its ends.
std::string_view trimmed(std::string_view raw);

/// What is left of a UTF-8 name when letter case, spaces, underscores and NumPy's leading '#' do not count.
std::string loose_key(std::string_view name);

}  // namespace laplace::detail
