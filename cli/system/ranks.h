#pragma once

#include <laplace/data.h>
#include <laplace/options.h>

#include <optional>
#include <string>

#include "system/console.h"

namespace laplace::cli {

struct MpiCalls;

/// The processes that make one fit under MPI. Until join finds others, this one is alone.
class Ranks {
 public:
  /// Starts MPI if mpirun or srun started several processes. Throws invalid_argument if they cannot reach each other.
  void join();

  [[nodiscard]] bool is_first() const { return rank_ == 0; }
  /// How many ranks have this one's CPUs.
  [[nodiscard]] int on_these_cpus() const { return neighbours_; }
  /// These two give nothing for a process that is alone.
  [[nodiscard]] std::optional<Shard> shard() const;
  [[nodiscard]] std::optional<Team> team() const;

  /// Waits for the others to succeed too.
  void leave();
  /// Prints the error, once if all ranks fail together, and ends the others. Returns `status`.
  int fail(int status, const std::string& message, Console& console);

 private:
  const MpiCalls* mpi_ = nullptr;
  int rank_ = 0;
  int size_ = 1;
  int neighbours_ = 1;
};

/// The library that a fit under mpirun would use, or why there is none.
std::string mpi_version();

}  // namespace laplace::cli
