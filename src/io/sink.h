#pragma once

#include <laplace/io.h>

#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "io/parts/part_mark.h"

namespace laplace::detail {

/// One output format. Checks what Writer promises, so that a format sees only consistent fields.
class Sink {
 public:
  explicit Sink(std::int64_t rows) : rows_(rows) {}
  Sink(const Sink&) = delete;
  Sink& operator=(const Sink&) = delete;
  virtual ~Sink() = default;

  /// Call this before the first write.
  void mark_as(const ResultPart& part);
  void write(std::vector<Field> fields);
  void commit();

 protected:
  [[nodiscard]] std::int64_t total_rows() const { return rows_; }
  /// What the file keeps under kPartKey; empty unless it is a part.
  [[nodiscard]] std::string mark_text() const { return mark_ ? mark_->encoded() : std::string(); }

 private:
  /// Tensors are contiguous and on the CPU. `begin` sees the first fields before `append` does.
  virtual void begin(const std::vector<Field>& fields) = 0;
  virtual void append(const std::vector<Field>& fields, std::int64_t rows) = 0;
  virtual void finish() = 0;

  std::int64_t rows_;
  std::int64_t done_ = 0;
  std::vector<std::string> forms_;
  std::optional<PartMark> mark_;
  bool usable_ = true;
};

/// A comma or a tab if the name is a table's.
std::optional<char> table_separator(const std::filesystem::path& path);

std::unique_ptr<Sink> table_sink(const std::filesystem::path& path, std::int64_t rows, char separator);
std::unique_ptr<Sink> table_sink(std::ostream& stream, std::int64_t rows);
std::unique_ptr<Sink> safetensors_sink(const std::filesystem::path& path, std::int64_t rows);
std::unique_ptr<Sink> npz_sink(const std::filesystem::path& path, std::int64_t rows);

}  // namespace laplace::detail
