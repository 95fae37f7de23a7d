#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include "core/open_file.h"

namespace laplace::detail {

/// Bytes that are read once, in order.
class ByteStream {
 public:
  ByteStream() = default;
  ByteStream(const ByteStream&) = delete;
  ByteStream& operator=(const ByteStream&) = delete;
  virtual ~ByteStream() = default;

  /// Fills `buffer` unless the bytes end first, and returns the count. Throws invalid_file.
  virtual std::size_t read(std::span<char> buffer) = 0;

  /// The next `count` bytes, or as many as there are.
  std::string take(std::size_t count);
  void skip(std::uint64_t count);
  /// Like skip, but without reading where that can be done. A checksum in the format is then not compared.
  virtual void jump(std::uint64_t count) { skip(count); }
};

/// The content of a file, of a member of one or of a string, which can be read any number of times.
/// Files are read and not mapped, so that the process does not grow with them.
struct Bytes {
  using ReadAt = std::function<std::size_t(std::uint64_t offset, std::span<char> buffer)>;

  std::string name{};
  std::uint64_t size = 0;  ///< Exact if `read_at` is set, and otherwise an upper bound.
  ReadAt read_at{};        ///< Empty for bytes that can only be read in order.
  std::function<std::unique_ptr<ByteStream>()> open_in_order{};

  /// Throws invalid_file.
  static Bytes of_file(const std::filesystem::path& path);
  static Bytes of_string(std::string name, std::string content);

  [[nodiscard]] std::unique_ptr<ByteStream> open(std::uint64_t offset = 0) const;
  [[nodiscard]] std::string head(std::size_t count) const { return open()->take(count); }
};

/// The most that deflate can expand its input.
inline constexpr std::uint64_t kMostExpansion = 1032;

/// What the gzip data in `packed` expands to.
Bytes gunzip(const Bytes& packed);

/// The same content with `read_at`: in memory if it is small, and otherwise in a temporary file with no name.
/// Stops after `most` bytes.
Bytes with_random_access(const Bytes& bytes, std::uint64_t most);

}  // namespace laplace::detail
