#pragma once

#include <laplace/io.h>

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "io/bytes.h"

namespace laplace::detail {

struct RowRange {
  std::int64_t first = 0;
  std::int64_t count = 0;
};

/// All rows if there is no shard. Throws invalid_argument, for every shard alike if there are too many.
RowRange rows_of_shard(const std::string& file, std::int64_t rows, const std::optional<Shard>& shard);

/// A hash of `words` and of the files' sizes and bytes. Of a file above `most` bytes, evenly spaced spans count.
std::string checksum_of(const std::vector<Bytes>& files, const std::string& words = {}, std::uint64_t most = 1U << 30U);

/// All that decides which values are taken from a file, for checksum_of.
std::string choice_of_columns(const ReadOptions& options, const Data::Description& found);

}  // namespace laplace::detail
