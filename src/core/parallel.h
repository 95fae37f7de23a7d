#pragma once

#include <cstdint>
#include <functional>

namespace laplace::detail {

/// How many threads parallel_for would use if called now: LibTorch's thread count, or 1 inside a parallel region.
std::int64_t available_threads();

/// Calls `body(i)` for each i in [0, count), on LibTorch's threads. Unless `count` is 1, LibTorch ops within `body` are
/// single-threaded. Other threads do not inherit the caller's grad mode or autocast. If several calls throw, the
/// exception of the lowest i is rethrown.
void parallel_for(std::int64_t count, const std::function<void(std::int64_t)>& body);

}  // namespace laplace::detail
