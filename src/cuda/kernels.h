#pragma once

#include <algorithm>
#include <cstdint>

#ifdef __CUDACC__
#define LAPLACE_HOST_DEVICE __host__ __device__
#else
#define LAPLACE_HOST_DEVICE
#endif

/// The indexing and arithmetic of the library's own GPU kernels, which sum squares. They are plain C++, so that tests
/// without a GPU can run them on a simulated grid.
///
/// A kernel is a list of work items, each of which writes one partial sum. Items share nothing, so there are no
/// barriers and no atomics, and the results repeat exactly. Neighbouring items read neighbouring elements.
namespace laplace::detail::cuda {

/// Enough threads to fill a large GPU.
constexpr std::int64_t busy_threads = 1 << 18;

/// A read-only view of a matrix, with strides in elements.
template <typename T>
struct Strided {
  const T* data;
  std::int64_t rows;
  std::int64_t columns;
  std::int64_t row_stride;
  std::int64_t column_stride;

  LAPLACE_HOST_DEVICE T operator()(std::int64_t row, std::int64_t column) const {
    return data[row * row_stride + column * column_stride];
  }
};

/// Partial sums of each column's squares, [slices, columns]: partials[s, j] = Σ x[i, j]² over the rows i = s, s +
/// slices, and so on.
template <typename T>
struct ColumnSquares {
  Strided<T> x;
  std::int64_t slices;
  T* partials;

  [[nodiscard]] LAPLACE_HOST_DEVICE std::int64_t items() const { return slices * x.columns; }

  LAPLACE_HOST_DEVICE void operator()(std::int64_t item) const {
    const auto column = item % x.columns;
    T sum = 0;
    for (auto row = item / x.columns; row < x.rows; row += slices) {
      const T value = x(row, column);
      sum += value * value;
    }
    partials[item] = sum;
  }
};

/// ColumnSquares::slices for a matrix of this size: enough to keep a GPU busy and each sum short, while the partial
/// sums stay much smaller than the matrix.
inline std::int64_t slices_for(std::int64_t rows, std::int64_t columns) {
  const auto wanted = std::max(busy_threads / std::max<std::int64_t>(1, columns), rows / 4096);
  return std::max<std::int64_t>(1, std::min(wanted, rows / 8));
}

/// Partial weighted sums of each row's squares, [x.rows, weights.rows, lanes]:
/// partials[i, m, l] = Σ weights[m, j] · x[i, j]² over the columns j = l, l + lanes, and so on.
template <typename T>
struct WeightedRowSquares {
  Strided<T> x;
  Strided<T> weights;
  std::int64_t lanes;
  T* partials;

  [[nodiscard]] LAPLACE_HOST_DEVICE std::int64_t items() const { return x.rows * weights.rows * lanes; }

  LAPLACE_HOST_DEVICE void operator()(std::int64_t item) const {
    const auto row = item / lanes / weights.rows;
    const auto weighting = item / lanes % weights.rows;
    T sum = 0;
    for (auto column = item % lanes; column < x.columns; column += lanes) {
      const T value = x(row, column);
      sum += weights(weighting, column) * value * value;
    }
    partials[item] = sum;
  }
};

/// WeightedRowSquares::lanes for `sums` sums of `columns` values each: enough to keep a GPU busy, and at least a warp
/// of 32 for each sum that is long enough.
inline std::int64_t lanes_for(std::int64_t sums, std::int64_t columns) {
  return std::max(slices_for(columns, sums), std::min<std::int64_t>(32, columns / 8));
}

struct Grid {
  std::int64_t blocks;
  std::int64_t block_threads;
};

/// The launch configuration for `items` work items. With no items it has no blocks, and must not be launched.
inline Grid grid_for(std::int64_t items) {
  constexpr std::int64_t block_threads = 256;
  constexpr std::int64_t most_blocks = 1 << 13;
  return {std::min((items + block_threads - 1) / block_threads, most_blocks), block_threads};
}

/// The body of one GPU thread: a grid-stride loop over the kernel's work items.
template <typename Kernel>
LAPLACE_HOST_DEVICE void run_thread(const Kernel& kernel, Grid grid, std::int64_t block, std::int64_t thread) {
  const auto items = kernel.items();
  for (auto item = block * grid.block_threads + thread; item < items; item += grid.blocks * grid.block_threads) {
    kernel(item);
  }
}

}  // namespace laplace::detail::cuda
