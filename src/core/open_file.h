#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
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
  std::shared_ptr<Descriptor> descriptor;
  std::uint64_t size;
};

/// Opens a regular file for reading. Throws invalid_file.
OpenFile open_file(const std::filesystem::path& path);

/// Throws invalid_file.
[[noreturn]] void refuse_file(const std::string& name, const std::string& cause);

/// Why this thread's last system call failed.
std::string errno_text();

}  // namespace laplace::detail
