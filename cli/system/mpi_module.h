#pragma once

#include <cstddef>

namespace laplace::cli {

/// What liblaplace_mpi.so exports under the name laplace_mpi_calls. An error inside MPI ends all ranks.
struct MpiCalls {
  /// Needs no start.
  const char* (*version)();
  /// Also counts the ranks on this host that give the same `cpu`.
  void (*start)(int cpu, int* rank, int* size, int* neighbours);
  void (*sum)(double* values, std::size_t count);
  /// From rank 0.
  void (*broadcast)(void* bytes, std::size_t count);
  /// Whether every rank calls this within that time.
  bool (*all_failed)(double seconds);
  void (*abort)(int status);
  /// Waits for every rank.
  void (*finish)();
};

}  // namespace laplace::cli
