#pragma once

#include <ATen/core/Tensor.h>

#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <string>

struct zip;

namespace laplace::detail {

/// A file that PyTorch wrote: a zip whose entries lie in one folder, which the names here leave out.
/// LibTorch's own reader ignores checksums. Throws invalid_file.
class ZipFile {
 public:
  explicit ZipFile(const std::filesystem::path& path);

  [[nodiscard]] bool has(const std::string& name) const { return entries_.contains(name); }
  [[nodiscard]] const std::map<std::string, std::uint64_t>& entries() const { return entries_; }
  /// One-dimensional, of uint8.
  [[nodiscard]] at::Tensor bytes(const std::string& name) const;
  [[nodiscard]] std::string string(const std::string& name) const;

 private:
  std::shared_ptr<zip> archive_;
  std::map<std::string, std::uint64_t> entries_;
};

}  // namespace laplace::detail
