#pragma once

#include <laplace/data.h>
#include <laplace/options.h>

#include <optional>
#include <string>

#include "system/console.h"

namespace laplace::cli {

struct MpiCalls;

/// The MPI processes that run one `laplace fit` together, each on its own shard of the data. Before join, and without
/// MPI, it describes a single process.
class Ranks {
 public:
  /// Starts MPI if mpirun or srun started several processes. Throws invalid_argument if they cannot reach each other.
  void join();

  [[nodiscard]] bool is_first() const { return rank_ == 0; }
  /// How many ranks share this one's CPUs, itself included. The default thread count is divided by it.
  [[nodiscard]] int on_these_cpus() const { return neighbours_; }
  /// The part of the data that this rank reads; nothing without MPI.
  [[nodiscard]] std::optional<Shard> shard() const;
  /// The collective operations for Execution::team; nothing without MPI.
  [[nodiscard]] std::optional<Team> team() const;

  /// Waits for the other ranks to get here too, and shuts MPI down. Does nothing without MPI.
  void leave();
  /// Reports an error and returns `status`, the exit status. If all ranks fail together, only the first prints
  /// `message`; otherwise this rank prints it and aborts the whole job.
  int fail(int status, const std::string& message, Console& console);

 private:
  const MpiCalls* mpi_ = nullptr;
  int rank_ = 0;
  int size_ = 1;
  int neighbours_ = 1;
};

/// The name and version of the MPI library that a fit under mpirun would use, or why there is none.
std::string mpi_version();

}  // namespace laplace::cli
