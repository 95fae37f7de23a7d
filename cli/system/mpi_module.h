#pragma once

#include <cstddef>

namespace laplace::cli {

/// The MPI operations that Ranks uses. liblaplace_mpi.so exports this table as `laplace_mpi_calls`, and is loaded only
/// when needed, so that the program also runs where MPI is absent. An error inside MPI ends all ranks.
struct MpiCalls {
  /// The MPI library's version string. It may be called before `start`.
  const char* (*version)();
  /// Initialises MPI, and gives this process's rank and the number of ranks. `neighbours` gets the number of ranks on
  /// this host, this one included, that passed the same `cpu`.
  void (*start)(int cpu, int* rank, int* size, int* neighbours);
  /// Replaces each value by its sum over all ranks. Every rank gets the same bits.
  void (*sum)(double* values, std::size_t count);
  /// Replaces the bytes by those of rank 0.
  void (*broadcast)(void* bytes, std::size_t count);
  /// Called by a rank that has failed. Returns whether every other rank calls it too within `seconds`.
  bool (*all_failed)(double seconds);
  /// Ends all ranks, with this exit status.
  void (*abort)(int status);
  /// Waits for every rank, then finalises MPI.
  void (*finish)();
};

}  // namespace laplace::cli
