#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "io/bytes.h"

// Text encodings for the table reader, which takes UTF-8, UTF-16 and Windows-1252.
namespace laplace::detail {

/// Opens a text file as a stream without its byte-order mark, and converts UTF-16 to UTF-8. Throws invalid_file if the
/// content is not text.
std::unique_ptr<ByteStream> open_text(const Bytes& bytes);

/// Returns `raw` if it is valid UTF-8, and otherwise converts it from Windows-1252, which includes Latin-1.
std::string to_utf8(std::string_view raw);

/// `raw` without the spaces, tabs and no-break spaces at its ends.
std::string_view trimmed(std::string_view raw);

/// A key for matching names loosely: the UTF-8 `name` in lower case, without spaces, underscores, or the "# " that
/// NumPy puts before a header.
std::string loose_key(std::string_view name);

}  // namespace laplace::detail
