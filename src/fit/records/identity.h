#pragma once

#include <laplace/data.h>
#include <laplace/options.h>

#include <optional>
#include <string>

#include "fit/fit.h"

/// Checks that partial sums belong to the same fit before they are added, whether they come from shards, from other
/// processes or from a checkpoint.
namespace laplace::detail {

/// Identifies a fit by its options, its network's fingerprint, and its data's checksum, names and number of shards.
Record source_of(const Options& options, const Fit& fit, const Data::Description& data);

/// Compares two results of source_of, or two of Fit::store_form. Returns a phrase for an error message about the first
/// difference, such as "other data", or nothing if they are equal.
std::optional<std::string> difference_of(const Record& a, const Record& b);

}  // namespace laplace::detail
