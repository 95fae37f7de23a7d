#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>
#include <string>

namespace laplace::detail {

/// Owns a POSIX file descriptor, and closes it on destruction.
class Descriptor {
 public:
  explicit Descriptor(int number) : number_(number) {}
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor();

  [[nodiscard]] int number() const { return number_; }

 private:
  int number_;
};

/// A regular file that is open for reading at any offset. Copies share the descriptor. Data files and archives are read
/// through it.
struct OpenFile {
  std::string name;  ///< For messages.
  std::shared_ptr<Descriptor> descriptor;
  std::uint64_t size;     ///< In bytes.
  std::int64_t modified;  ///< The modification time in nanoseconds, as it was at opening.

  /// Wraps a descriptor that is already open. Throws invalid_file unless it refers to a regular file.
  static OpenFile of(std::string name, std::shared_ptr<Descriptor> descriptor);

  /// Reads from `offset` until `buffer` is full or the file ends, and returns the number of bytes. Throws invalid_file
  /// if the read fails, or the file has been modified since it was opened.
  std::size_t read_at(std::uint64_t offset, std::span<char> buffer) const;
};

/// Opens a regular file for reading. Throws invalid_file.
OpenFile open_file(const std::filesystem::path& path);

/// Throws invalid_file with the message "cannot read 'name': cause".
[[noreturn]] void refuse_file(const std::string& name, const std::string& cause);

/// The text for the current errno, which says why this thread's last system call failed.
std::string errno_text();

}  // namespace laplace::detail
