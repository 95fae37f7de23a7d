#pragma once

#include <laplace/options.h>

#include "core/record.h"

/// Collective operations on Records, for a fit that is spread over the processes of a Team, such as MPI ranks. Every
/// process must make the same calls in the same order.
namespace laplace::detail {

/// All-reduce: adds `sums` over all processes, in float64 on the CPU. Their records must have equal keys and shapes.
Record summed_over(const Team& team, const Record& sums);

/// Broadcast: returns, in every process, the `record` of the leader, which is the process that has shard 0.
Record from_leader(const Team& team, const Record& record);

}  // namespace laplace::detail
