#pragma once

#include <laplace/io.h>

#include <string>
#include <vector>

#include "io/arrays/array.h"
#include "io/bytes.h"

namespace laplace::detail {

/// About the size of the batches that readers hand over.
inline constexpr std::uint64_t kChunkBytes = 4U << 20U;

/// read_data for bytes from anywhere.
Data read_bytes(const Bytes& bytes, const ReadOptions& options);

/// The arrays of a file, by its content and not by its name. Gives nothing for a table.
std::optional<std::vector<Array>> parse_arrays(const Bytes& bytes);

struct Opened {
  Data data;
  std::int64_t all_rows;  ///< In the file, of which the data may be a shard.
};

/// These two leave ReadOptions::labels and the checksum to their caller.
Opened read_table(const Bytes& bytes, const ReadOptions& options);
Opened read_arrays(const std::string& file, const std::vector<Array>& arrays, const ReadOptions& options);

/// The one array of a file, or its `y`, checked to hold numbers for each row of `inputs`.
Array choose_labels(const std::string& file, const std::vector<Array>& arrays, const Opened& inputs);

inline void tell(const ReadOptions& options, std::string note) {
  if (options.on_message) {
    options.on_message({.level = Message::Level::note, .text = std::move(note)});
  }
}

}  // namespace laplace::detail
