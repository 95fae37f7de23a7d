#include "system/mpi_module.h"

#include <mpi.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cmath>

namespace laplace::cli {
namespace {

// MPI counts in int, and a reduction needs a buffer as large as its message.
constexpr std::size_t kMostMessageValues = 1U << 20U;

int own_rank = 0;
MPI_Comm failures;  // Apart from the work's messages, so that a failure cannot be matched with one of them.

const char* library_version() {
  static std::array<char, MPI_MAX_LIBRARY_VERSION_STRING> words{};
  int length = 0;
  MPI_Get_library_version(words.data(), &length);
  return words.data();
}

void start_mpi(int cpu, int* rank, int* size, int* neighbours) {
  int provided = 0;
  MPI_Init_thread(nullptr, nullptr, MPI_THREAD_FUNNELED, &provided);
  MPI_Comm_rank(MPI_COMM_WORLD, &own_rank);
  MPI_Comm_size(MPI_COMM_WORLD, size);
  MPI_Comm_dup(MPI_COMM_WORLD, &failures);
  *rank = own_rank;
  MPI_Comm host = MPI_COMM_NULL;
  MPI_Comm same_cpus = MPI_COMM_NULL;
  MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &host);
  MPI_Comm_split(host, cpu, 0, &same_cpus);
  MPI_Comm_size(same_cpus, neighbours);
  MPI_Comm_free(&same_cpus);
  MPI_Comm_free(&host);
}

/// Sleeps where MPI's own waits would spin on a CPU that a slower rank could use.
bool all_arrive(MPI_Comm ranks, double seconds = HUGE_VAL) {
  MPI_Request request = MPI_REQUEST_NULL;
  MPI_Ibarrier(ranks, &request);
  const double end = MPI_Wtime() + seconds;
  int arrived = 0;
  for (MPI_Test(&request, &arrived, MPI_STATUS_IGNORE); arrived == 0 && MPI_Wtime() < end;
       MPI_Test(&request, &arrived, MPI_STATUS_IGNORE)) {
    ::usleep(200);
  }
  return arrived != 0;
}

// Unlike MPI_Allreduce, this promises every rank the same bits, and so the same decisions.
void sum_values(double* values, std::size_t count) {
  all_arrive(MPI_COMM_WORLD);
  for (std::size_t done = 0; done < count; done += kMostMessageValues) {
    const auto part = static_cast<int>(std::min(count - done, kMostMessageValues));
    double* const first = values + done;
    MPI_Reduce(own_rank == 0 ? MPI_IN_PLACE : first, own_rank == 0 ? first : nullptr, part, MPI_DOUBLE, MPI_SUM, 0,
               MPI_COMM_WORLD);
    MPI_Bcast(first, part, MPI_DOUBLE, 0, MPI_COMM_WORLD);
  }
}

void broadcast_bytes(void* bytes, std::size_t count) {
  all_arrive(MPI_COMM_WORLD);
  for (std::size_t done = 0; done < count; done += kMostMessageValues) {
    const auto part = static_cast<int>(std::min(count - done, kMostMessageValues));
    MPI_Bcast(static_cast<char*>(bytes) + done, part, MPI_BYTE, 0, MPI_COMM_WORLD);
  }
}

}  // namespace

extern "C" __attribute__((visibility("default")))
const MpiCalls laplace_mpi_calls{.version = library_version,
                                 .start = start_mpi,
                                 .sum = sum_values,
                                 .broadcast = broadcast_bytes,
                                 .all_failed = [](double seconds) { return all_arrive(failures, seconds); },
                                 .abort = [](int status) { MPI_Abort(MPI_COMM_WORLD, status); },
                                 .finish =
                                     [] {
                                       all_arrive(MPI_COMM_WORLD);
                                       MPI_Finalize();
                                     }};

}  // namespace laplace::cli
