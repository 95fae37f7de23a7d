#pragma once

#include <laplace/data.h>
#include <laplace/options.h>

#include <optional>
#include <string>

#include "fit/fit.h"

/// What the parts of one fit have in common, whether they are shards, processes or a checkpoint.
namespace laplace::detail {

/// The options, the network's weights and the data.
Record source_of(const Options& options, const Fit& fit, const Data::Description& data);

/// Such as "other data", if two results of source_of, or of Fit::store_form, differ.
std::optional<std::string> difference_of(const Record& a, const Record& b);

}  // namespace laplace::detail
