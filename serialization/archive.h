#pragma once

#include <cstdint>
#include <filesystem>
#include <string_view>

#include "core/record.h"
#include "core/tensor_memory.h"

/// The container that every saved file uses. docs/format.md specifies its bytes.
namespace laplace::detail {

/// What this build writes, and the newest that it understands.
constexpr std::uint32_t format_version = 2;

struct Archive {
  Record record;
  std::uint32_t version = format_version;
};

/// Atomic. Readers of a version before `oldest_reader` will refuse the file. Throws io.
void write_archive(const std::filesystem::path& path, const Record& record, std::uint32_t oldest_reader = 1);

/// Checks every byte before it interprets any. Throws invalid_file, naming the file.
Archive read_archive(const std::filesystem::path& path);

/// Whether the file starts as an archive does. False if it cannot be read.
bool is_archive(const std::filesystem::path& path);

/// XXH3, 64 bits.
std::uint64_t hash_bytes(std::string_view bytes, std::uint64_t seed = 0);

}  // namespace laplace::detail
