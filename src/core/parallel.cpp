#include "core/parallel.h"

#include <ATen/Parallel.h>
#ifdef _OPENMP
#include <omp.h>
#endif

#include <exception>
#include <vector>

namespace laplace::detail {

namespace {

/// oneDNN plans a convolution's weight gradient for as many threads as OpenMP offers, and then waits for ever for those
/// that a nested region does not start. The setting ends with the region.
void offer_one_thread_to_nested_ops() {
#ifdef _OPENMP
  // The first get_num_threads() on a thread sets its count, which would undo this.
  if (at::in_parallel_region() && at::get_num_threads() > 1) {
    omp_set_num_threads(1);
  }
#endif
}

}  // namespace

std::int64_t available_threads() {
  return at::in_parallel_region() ? 1 : at::get_num_threads();
}

void parallel_for(std::int64_t count, const std::function<void(std::int64_t)>& body) {
  if (count == 1) {  // at::parallel_for would keep the ops within from using threads
    body(0);
    return;
  }
  std::vector<std::exception_ptr> failures(count);
  at::parallel_for(0, count, 1, [&](std::int64_t begin, std::int64_t end) {
    offer_one_thread_to_nested_ops();
    for (auto i = begin; i < end; ++i) {
      try {
        body(i);
      } catch (...) {
        failures[i] = std::current_exception();
        return;
      }
    }
  });
  for (const auto& failure : failures) {
    if (failure) {
      std::rethrow_exception(failure);
    }
  }
}

}  // namespace laplace::detail
