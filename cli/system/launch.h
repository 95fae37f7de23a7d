#pragma once

#include <laplace/data.h>

#include <cstdint>
#include <optional>

#include "flags/arguments.h"

// What Slurm and mpirun tell a process through its environment. All of these throw invalid_argument.

namespace laplace::cli {

/// This process among those that one mpirun or srun started.
struct Launch {
  Shard task{};
  bool offers_mpi = false;
};

/// Gives nothing for a process that neither started.
std::optional<Launch> find_launch();

/// For "cuda" with no number: this process's own among the node's `gpus`, by its rank on the node.
at::Device with_own_gpu(at::Device device, std::int64_t gpus);

/// What --shard says, if it was given.
std::optional<Shard> chosen_shard(const Arguments& arguments);

/// With the shard's index for each "{shard}" in the names of the files to write.
Arguments with_shard_names(Arguments arguments, const std::optional<Shard>& shard);

}  // namespace laplace::cli
