#pragma once

#include <ATen/core/Tensor.h>
#include <ATen/ops/zeros.h>

#include <algorithm>
#include <cstdint>

#include "cpu/views.h"

// The CPU's sums of squares, for diagonal curvatures and their variances. linalg/linalg.h gives the formulas.
namespace laplace::detail::cpu {

/// Reading an element from memory takes about as long as this many multiplications in a product.
constexpr std::int64_t cost_of_reading = 8;

template <typename T>
void add_squares(const Kernels<T>& kernels, const at::Tensor& sum, const at::Tensor& any_x) {
  const auto operand = with_unit_stride(any_x);
  const auto x = first_matrix<const T>(operand);
  const auto threads = std::min(x.rows, threads_for(x.rows, x.columns, cost_of_reading));
  const TaskMemory<T> partials(threads, x.columns);
  const TaskMemory<T> blocks(threads, x.columns);
  parallel_for(threads, [&](std::int64_t thread) {
    std::fill_n(partials[thread], x.columns, T{0});
    // In blocks, because one long run of additions in float32 would stop growing.
    for_ranges(part_of(x.rows, threads, thread), 1024, [&](Range rows) {
      std::fill_n(blocks[thread], x.columns, T{0});
      kernels.add_squares(blocks[thread], rows_of(x, rows));
      add_elements(partials[thread], blocks[thread], x.columns);
    });
  });
  for (std::int64_t thread = 0; thread < threads; ++thread) {
    add_elements(sum.data_ptr<T>(), partials[thread], x.columns);
  }
}

/// Writes the elementwise squares of x to `scratch`, row-major or column-major as x is, and returns a view of them.
template <typename T>
Matrix<const T> squares_of(const Kernels<T>& kernels, Matrix<const T> x, T* scratch) {
  if (order_of(x) == Order::by_columns) {
    return transposed(squares_of(kernels, transposed(x), scratch));
  }
  if (x.row_stride == x.columns) {
    kernels.square(scratch, x.data, x.rows * x.columns);
  } else {
    for (std::int64_t i = 0; i < x.rows; ++i) {
      kernels.square(scratch + i * x.columns, x.data + i * x.row_stride, x.columns);
    }
  }
  return dense<const T>(scratch, x.rows, x.columns);
}

template <typename T>
at::Tensor weighted_squares(const Kernels<T>& kernels, const at::Tensor& any_x, const at::Tensor& any_weights) {
  const auto operand = with_unit_stride(any_x);
  const auto factors = with_unit_stride(any_weights);
  const auto x = first_matrix<const T>(operand);
  const auto weights = first_matrix<const T>(factors);
  auto result = at::zeros({weights.rows, x.rows}, operand.options());
  const auto sums = first_matrix<T>(result);

  constexpr std::int64_t tile_rows = 256;
  constexpr std::int64_t tile_columns = 512;
  const auto threads = std::min(x.rows, threads_for(x.rows, x.columns, weights.rows + cost_of_reading));
  const TaskMemory<T> scratch(threads, std::min(x.rows, tile_rows) * std::min(x.columns, tile_columns));
  parallel_for(threads, [&](std::int64_t thread) {
    for_ranges(part_of(x.rows, threads, thread), tile_rows, [&](Range rows) {
      for_ranges({0, x.columns}, tile_columns, [&](Range columns) {
        const auto tile = columns_of(rows_of(x, rows), columns);
        if (weights.rows == 1 && weights.column_stride == 1 && x.column_stride == 1) {
          kernels.add_weighted_squares(sums.data + rows.first, tile, weights.data + columns.first);
          return;
        }
        const auto squares = squares_of(kernels, tile, scratch[thread]);
        kernels.add_product(columns_of(sums, rows), columns_of(weights, columns), transposed(squares));
      });
    });
  });
  return result;
}

/// Calls `use(item, matrix)` for each matrix of a contiguous x [batch, n, d], from several threads.
template <typename T, typename Use>
void for_each_item(const at::Tensor& x, const Use& use) {
  const auto first = dense(x.const_data_ptr<T>(), x.size(1), x.size(2));
  const auto threads = std::min(x.size(0), threads_for(x.numel(), cost_of_reading));
  parallel_for(threads, [&](std::int64_t thread) {
    const auto items = part_of(x.size(0), threads, thread);
    for (auto item = items.first; item < items.first + items.count; ++item) {
      use(item, shifted(first, item * first.rows * first.columns));
    }
  });
}

template <typename T>
at::Tensor squares_of_each(const Kernels<T>& kernels, const at::Tensor& x) {
  auto result = at::zeros({x.size(0), x.size(2)}, x.options());
  T* const sums = result.template data_ptr<T>();
  for_each_item<T>(x.contiguous(), [&](std::int64_t item, Matrix<const T> own) {
    kernels.add_squares(sums + (item * own.columns), own);
  });
  return result;
}

template <typename T>
at::Tensor weighted_squares_of_each(const Kernels<T>& kernels, const at::Tensor& x, const at::Tensor& any_weights) {
  const auto weights = any_weights.contiguous();
  const T* const factors = weights.template const_data_ptr<T>();
  auto result = at::zeros({x.size(0), x.size(1)}, x.options());
  T* const sums = result.template data_ptr<T>();
  for_each_item<T>(x.contiguous(), [&](std::int64_t item, Matrix<const T> own) {
    kernels.add_weighted_squares(sums + (item * own.rows), own, factors + (item * own.columns));
  });
  return result;
}

}  // namespace laplace::detail::cpu
