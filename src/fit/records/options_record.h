#pragma once

#include <laplace/options.h>

#include <filesystem>

#include "core/record.h"

namespace laplace::detail {

/// With the default filled in.
Structure structure_of(const Options& options);

/// How a fit ends.
Tuning tuning_of(const Options& options);

/// All but the execution: what a loaded object needs to be fitted again in the same way.
Record store_options(const Options& options);
/// The result is still to be validated. Throws invalid_file.
Options read_options(const Record& record);

/// Writes an archive, a shard or a checkpoint, for the oldest readers that would understand all its entries.
void write_fit_file(const std::filesystem::path& path, const Record& record);

}  // namespace laplace::detail
