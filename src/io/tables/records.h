#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "io/bytes.h"

namespace laplace::detail {

struct Cell {
  std::string_view raw{};  ///< In the file's encoding, without the quotes around it.
  bool quoted = false;

  [[nodiscard]] bool blank() const;
  /// In UTF-8, with doubled quotes undone. Only a quoted cell keeps the spaces at its ends.
  [[nodiscard]] std::string value() const;
};

/// Splits text into the records of RFC 4180, with any kind of line end, and passes over blank ones.
class Records {
 public:
  /// A place between two records.
  struct Bookmark {
    std::uint64_t offset;
    std::int64_t line;
  };

  Records(const Bytes& bytes, char separator, Bookmark start = {.offset = 0, .line = 1});

  /// Moves to the next record, if there is one. Throws invalid_file.
  bool next();

  /// Valid until the next record.
  [[nodiscard]] std::span<const Cell> cells() const { return cells_; }
  /// The line on which the record starts, from 1.
  [[nodiscard]] std::int64_t line() const { return line_; }
  /// Whether blank records came just before this one.
  [[nodiscard]] bool follows_blank() const { return follows_blank_; }
  /// The place after this record.
  [[nodiscard]] Bookmark bookmark() const { return {.offset = dropped_ + position_, .line = next_line_}; }

 private:
  /// False if the buffer ends within the record.
  bool split();
  [[nodiscard]] const char* closing_quote(const char* opening) const;
  [[nodiscard]] const char* end_of_cell(const char* from) const;
  void refill();
  [[noreturn]] void refuse_quote() const;

  std::string name_;
  std::unique_ptr<ByteStream> stream_;
  char separator_;
  std::string buffer_ = "\n";  ///< Ends in a line end that is not the file's, so that scans need no other bound.
  std::size_t position_ = 0;
  std::uint64_t dropped_ = 0;  ///< The bytes of text before the buffer.
  bool exhausted_ = false;
  std::vector<Cell> cells_;
  std::int64_t line_ = 0;
  std::int64_t next_line_ = 1;
  bool follows_blank_ = false;
};

}  // namespace laplace::detail
