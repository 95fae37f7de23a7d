#pragma once

#include <laplace/io.h>

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace laplace::detail {

/// Under this name a mark is safetensors metadata, or a table's last column. In an npz file it is the zip comment.
inline constexpr auto kPartKey = "laplace_shard";

/// What a file of results says of itself, if it is one part of a job.
struct PartMark {
  Shard shard{};
  std::int64_t rows = 0;
  std::string archive{};  ///< These two are checksums.
  std::string data{};
  std::string settings{};
  std::vector<std::string> fields{};  ///< In the order that they were written in, which safetensors does not keep.
  bool has_labels = false;            ///< Whether a table would have had names that tensors lack.

  void describe(const std::vector<Field>& written);

  /// As JSON in ASCII. Throws invalid_argument if a zip comment could not hold it.
  [[nodiscard]] std::string encoded() const;
  /// Gives nothing for any other text.
  static std::optional<PartMark> decode(const std::string& json);
};

}  // namespace laplace::detail
