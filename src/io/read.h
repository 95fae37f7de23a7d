#pragma once

#include <laplace/io.h>

#include <string>
#include <vector>

#include "io/arrays/array.h"
#include "io/bytes.h"

// The steps of laplace::read_data: unpack the bytes, tell the format, and open a table or a file of arrays as Data.
namespace laplace::detail {

/// The approximate size, in bytes, of the batches that the readers produce.
inline constexpr std::uint64_t kChunkBytes = 4U << 20U;

/// Does the work of read_data, on bytes that need not come from a file.
Data read_bytes(const Bytes& bytes, const ReadOptions& options);

/// Tells a file's format from its first bytes, and lists its arrays. Gives nothing for what may be a table. Throws
/// invalid_file for an empty or damaged file, or a known format that is not supported.
std::optional<std::vector<Array>> parse_arrays(const Bytes& bytes);

/// A data file that is ready to read.
struct Opened {
  Data data;
  std::int64_t all_rows;  ///< The rows of the whole file, of which `data` may cover one shard.
};

/// Opens a CSV or TSV table. The caller handles ReadOptions::labels and the checksum.
Opened read_table(const Bytes& bytes, const ReadOptions& options);
/// Chooses the inputs and the target among a file's `arrays`. The caller handles ReadOptions::labels and the checksum.
Opened read_arrays(const std::string& file, const std::vector<Array>& arrays, const ReadOptions& options);

/// The targets in a separate file of labels: its only array, or else the one called `y`. Throws invalid_data unless
/// that holds numbers for each row of the whole `inputs` file.
Array choose_labels(const std::string& file, const std::vector<Array>& arrays, const Opened& inputs);

/// Sends a note to ReadOptions::on_message, if that is set.
inline void tell(const ReadOptions& options, std::string note) {
  if (options.on_message) {
    options.on_message({.level = Message::Level::note, .text = std::move(note)});
  }
}

}  // namespace laplace::detail
