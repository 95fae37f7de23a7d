#pragma once

#include <filesystem>
#include <string>

#include "flags/arguments.h"

namespace laplace::cli {

/// Where a file of this name would be written, with every link followed, even one to a file that is not yet there.
std::filesystem::path place_of(const std::filesystem::path& path);

/// In lower case, with its dot.
std::string extension_of(const std::filesystem::path& path);

/// Throws invalid_argument, before any work is spent, unless a file can be written there and is none of the inputs.
void check_output(const std::filesystem::path& path, const Arguments& arguments);
/// The same for Arguments::out, which must also not be named like a network or like data.
void check_archive_output(const Arguments& arguments);
/// The same for Arguments::checkpoint.
void check_checkpoint(const Arguments& arguments);

/// By the extension; "-" is a table.
bool names_a_table(const std::string& out);
bool names_predictions(const std::string& out);

/// Throws io unless all that was printed to stdout has arrived.
void flush_results();

}  // namespace laplace::cli
