#pragma once

#include <cstdint>
#include <filesystem>
#include <string_view>

namespace laplace::detail {

/// Writes a file that appears under its name, whole, at commit, or not at all. An existing file is unchanged until
/// then, and destroying the object before commit discards what was written. Archives and result files are written this
/// way. A failed write or commit throws io.
class AtomicFile {
 public:
  /// Throws invalid_argument if the path cannot name a regular file, and io for other failures. Tests clear
  /// `may_be_nameless` to use a named temporary file in place of O_TMPFILE, as happens on a network file system.
  explicit AtomicFile(const std::filesystem::path& path, bool may_be_nameless = true);
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;
  ~AtomicFile();

  void append(std::string_view bytes) { write_at(size_, bytes); }
  void write_at(std::uint64_t offset, std::string_view bytes);
  [[nodiscard]] std::uint64_t size() const { return size_; }
  /// Flushes the data to disk and gives the file its name. A file that it replaces passes on its permissions.
  void commit();

 private:
  [[noreturn]] void fail_with_errno() const;

  std::filesystem::path path_;
  std::filesystem::path temporary_;
  bool has_name_ = false;
  int descriptor_ = -1;
  std::uint64_t size_ = 0;
};

}  // namespace laplace::detail
