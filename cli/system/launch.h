#pragma once

#include <laplace/data.h>

#include <cstdint>
#include <optional>

#include "flags/arguments.h"

// Reads a process's place in a cluster job from the environment variables of Slurm and mpirun. A variable or a --shard
// value that makes no sense throws invalid_argument.

namespace laplace::cli {

/// This process's place among those that one mpirun or srun started.
struct Launch {
  Shard task{};             ///< This process's rank, and the number of processes.
  bool offers_mpi = false;  ///< Whether the launcher lets the processes connect through MPI.
};

/// How this process was launched; nothing if neither mpirun nor Slurm started it.
std::optional<Launch> find_launch();

/// For "cuda" with no index, picks one of the node's `gpus` by this process's rank on the node. Returns any other
/// device as it is.
at::Device with_own_gpu(at::Device device, std::int64_t gpus);

/// The shard that --shard gives, as I/N or, for "auto", from the Slurm array and the launcher. Nothing without the
/// flag.
std::optional<Shard> chosen_shard(const Arguments& arguments);

/// Replaces each "{shard}" in Arguments::out and Arguments::checkpoint by the shard's index, if there is a shard.
Arguments with_shard_names(Arguments arguments, const std::optional<Shard>& shard);

}  // namespace laplace::cli
