#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>
#include <string>

namespace laplace::detail {

/// Closes a file when it goes.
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

struct OpenFile {
  std::string name;
  std::shared_ptr<Descriptor> descriptor;
  std::uint64_t size;
  std::int64_t modified;  ///< In nanoseconds, when it was opened.

  /// Throws invalid_file unless it is a regular file.
  static OpenFile of(std::string name, std::shared_ptr<Descriptor> descriptor);

  /// Fills `buffer` unless the file ends first, and returns the count. Throws invalid_file, also if the file has been
  /// written to since it was opened.
  std::size_t read_at(std::uint64_t offset, std::span<char> buffer) const;
};

/// Opens a regular file for reading. Throws invalid_file.
OpenFile open_file(const std::filesystem::path& path);

/// Throws invalid_file.
[[noreturn]] void refuse_file(const std::string& name, const std::string& cause);

/// Why this thread's last system call failed.
std::string errno_text();

}  // namespace laplace::detail
