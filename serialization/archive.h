#pragma once

#include <cstdint>
#include <filesystem>
#include <string_view>

#include "core/record.h"
#include "core/tensor_memory.h"

/// The container of every archive, shard and checkpoint: a Record as bytes, with checksums. It knows nothing of what
/// the entries mean. docs/format.md specifies the bytes.
namespace laplace::detail {

/// The format version that this build writes, and the newest that it understands.
constexpr std::uint32_t format_version = 2;

/// A file's entries, and the format version that it was written in.
struct Archive {
  Record record;
  std::uint32_t version = format_version;
};

/// Writes `record` to a file that appears whole or not at all. Builds whose format_version is below `oldest_reader`
/// will refuse the file. Throws invalid_argument for a path that cannot name a file, or io.
void write_archive(const std::filesystem::path& path, const Record& record, std::uint32_t oldest_reader = 1);

/// Reads a whole file into memory, with its tensors on the CPU, and verifies its checksums before it returns. Throws
/// invalid_file, naming the file, or too_large for a part that exceeds the host's memory.
Archive read_archive(const std::filesystem::path& path);

/// Whether the file starts as an archive does. False if it cannot be read.
bool is_archive(const std::filesystem::path& path);

/// The 64-bit XXH3 hash, which archives use as their checksum.
std::uint64_t hash_bytes(std::string_view bytes, std::uint64_t seed = 0);

}  // namespace laplace::detail
