#pragma once

#include <laplace/options.h>

#include "core/record.h"

/// Records between the processes of a Team. Every process must make the same calls.
namespace laplace::detail {

/// The sums of all processes. Each must have the same keys and shapes.
Record summed_over(const Team& team, const Record& sums);

/// The record of the process with shard 0.
Record from_leader(const Team& team, const Record& record);

}  // namespace laplace::detail
