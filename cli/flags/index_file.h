#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace laplace::cli {

/// Reads the weight indices for `--subnet file:PATH`: whole numbers in an npy file, or in text with blanks, commas or
/// line ends between them. Throws invalid_argument, or as read_data does.
std::vector<std::int64_t> read_index_file(const std::string& path);

}  // namespace laplace::cli
