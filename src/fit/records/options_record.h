#pragma once

#include <laplace/options.h>

#include <filesystem>

#include "core/record.h"

/// Resolves the defaults in a fit's Options, and stores the options in archives, shards and checkpoints.
namespace laplace::detail {

/// Options::structure, or the likelihood's default structure if that is not set.
Structure structure_of(const Options& options);

/// The options that govern the tuning at the end of a fit: prior, noise, temperature and link.
Tuning tuning_of(const Options& options);

/// Stores all options except Options::execution, so that a loaded object can be fitted again in the same way.
Record store_options(const Options& options);
/// Reads what store_options wrote. The caller must still validate the result. Throws invalid_file.
Options read_options(const Record& record);

/// Writes an archive, a shard or a checkpoint, marked with the oldest format version that covers all its entries.
void write_fit_file(const std::filesystem::path& path, const Record& record);

}  // namespace laplace::detail
