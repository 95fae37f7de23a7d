#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "io/parts/part_mark.h"

namespace laplace::detail {

/// A file that predict --shard wrote.
struct PartFile {
  std::string path{};
  PartMark mark{};
  std::optional<char> separator{};  ///< If it is a table.
};

/// All parts of one job, in order. Throws invalid_file if one is missing, repeated or of another job.
std::vector<PartFile> open_parts(const std::vector<std::filesystem::path>& paths);

/// Throws invalid_file.
[[noreturn]] void refuse_part(const std::string& path, const std::string& cause);

}  // namespace laplace::detail
