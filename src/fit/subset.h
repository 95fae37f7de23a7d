#pragma once

#include <laplace/data.h>

#include <cstdint>

namespace laplace::detail {

/// A view of `count` examples of `data`, chosen at random without replacement and kept in order, for the `gp`
/// structure. `rows` is the size of `data`; if `count` is larger, all rows are kept. `data` must outlive the result.
Data random_subset(const Data& data, std::int64_t rows, std::int64_t count, std::uint64_t seed);

}  // namespace laplace::detail
