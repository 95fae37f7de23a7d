#pragma once

#include <ATen/core/Tensor.h>

#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <string>

struct zip;

namespace laplace::detail {

/// Reads the zip that torch.export.save or torch.jit.save wrote, and verifies the checksums that LibTorch's own reader
/// ignores. All entries lie in one top folder, which the names here leave out. Throws invalid_file if the file is
/// damaged, or an entry that is read is missing.
class ZipFile {
 public:
  explicit ZipFile(const std::filesystem::path& path);

  [[nodiscard]] bool has(const std::string& name) const { return entries_.contains(name); }
  /// Each entry's name, and its index in the zip.
  [[nodiscard]] const std::map<std::string, std::uint64_t>& entries() const { return entries_; }
  /// The entry's uncompressed contents, as a one-dimensional uint8 tensor.
  [[nodiscard]] at::Tensor bytes(const std::string& name) const;
  [[nodiscard]] std::string string(const std::string& name) const;

 private:
  std::shared_ptr<zip> archive_;
  std::map<std::string, std::uint64_t> entries_;
};

}  // namespace laplace::detail
