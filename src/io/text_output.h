#pragma once

#include <filesystem>
#include <optional>
#include <ostream>
#include <string_view>

#include "core/atomic_file.h"
#include "core/text.h"

namespace laplace::detail {

/// Where a table goes: a file that appears at commit, or a stream. Throws io.
class TextOutput {
 public:
  explicit TextOutput(const std::filesystem::path& path) : file_(std::in_place, path) {}
  explicit TextOutput(std::ostream& stream) : stream_(&stream) {}

  void append(std::string_view bytes) {
    if (file_) {
      file_->append(bytes);
    } else if (!(*stream_ << bytes).flush()) {
      fail(ErrorCode::io, "cannot write the table: the output is full or closed");
    }
  }

  void commit() {
    if (file_) {
      file_->commit();
    }
  }

 private:
  std::optional<AtomicFile> file_;
  std::ostream* stream_ = nullptr;
};

}  // namespace laplace::detail
