#pragma once

#include <ATen/ceil_div.h>
#include <ATen/core/Tensor.h>
#include <ATen/ops/empty.h>

#include <algorithm>
#include <cstdint>
#include <type_traits>

#include "core/parallel.h"
#include "cpu/kernels.h"

/// Helpers for the CPU back end's routines: they turn tensors into the kernels' raw Matrix views, slice those views,
/// and split a job among threads.
namespace laplace::detail::cpu {

struct Range {
  std::int64_t first;
  std::int64_t count;
};

/// Part `index` of `parts` nearly equal parts of [0, total).
inline Range part_of(std::int64_t total, std::int64_t parts, std::int64_t index) {
  const auto first = total * index / parts;
  return {first, total * (index + 1) / parts - first};
}

/// Calls `use` with consecutive, nearly equal ranges that cover `whole`, each at most `most` long.
template <typename Use>
void for_ranges(Range whole, std::int64_t most, const Use& use) {
  const auto parts = at::ceil_div(whole.count, std::max<std::int64_t>(1, most));
  for (std::int64_t i = 0; i < parts; ++i) {
    const auto part = part_of(whole.count, parts, i);
    use(Range{whole.first + part.first, part.count});
  }
}

/// How many threads are worth using for a job whose number of multiplications is the product of `sizes`.
template <typename... Sizes>
std::int64_t threads_for(Sizes... sizes) {
  constexpr double least_share = 1 << 18;
  const auto shares = (1.0 * ... * static_cast<double>(sizes)) / least_share;
  return static_cast<std::int64_t>(std::clamp(shares, 1.0, static_cast<double>(available_threads())));
}

/// Returns `x` if one of its last two axes has a stride of 1, as a Matrix needs, and otherwise a contiguous copy.
inline at::Tensor with_unit_stride(const at::Tensor& x) {
  return x.stride(-1) == 1 || x.stride(-2) == 1 || x.size(-1) == 1 || x.size(-2) == 1 ? x : x.contiguous();
}

/// A view of the last two axes of `x`, at index 0 of any others. `x` must come from with_unit_stride, or be contiguous.
template <typename T>
Matrix<T> first_matrix(const at::Tensor& x) {
  Matrix<T> view{x.data_ptr<std::remove_const_t<T>>(), x.size(-2), x.size(-1), x.stride(-2), x.stride(-1)};
  // An axis of size 1 may have any stride.
  if (view.columns == 1) {
    view.column_stride = 1;
  } else if (view.rows == 1 && view.column_stride != 1) {
    view.row_stride = 1;
  }
  return view;
}

/// A view of contiguous row-major memory.
template <typename T>
Matrix<T> dense(T* data, std::int64_t rows, std::int64_t columns) {
  return {data, rows, columns, columns, 1};
}

/// The view `x` with its start moved by `elements`, as to another matrix of a batch.
template <typename T>
Matrix<T> shifted(Matrix<T> x, std::int64_t elements) {
  x.data += elements;
  return x;
}

template <typename T>
Matrix<T> transposed(Matrix<T> x) {
  return {x.data, x.columns, x.rows, x.column_stride, x.row_stride};
}

template <typename T>
Matrix<T> rows_of(Matrix<T> x, Range rows) {
  x.rows = rows.count;
  return shifted(x, rows.first * x.row_stride);
}

template <typename T>
Matrix<T> columns_of(Matrix<T> x, Range columns) {
  return transposed(rows_of(transposed(x), columns));
}

template <typename T>
void set_zero(Matrix<T> x) {
  if (x.row_stride == x.columns) {
    x = dense(x.data, 1, x.rows * x.columns);
  }
  for (std::int64_t i = 0; i < x.rows; ++i) {
    std::fill_n(x.data + i * x.row_stride, x.columns, T{0});
  }
}

template <typename T>
void add_elements(T* sum, const T* x, std::int64_t count) {
  for (std::int64_t i = 0; i < count; ++i) {
    sum[i] += x[i];
  }
}

template <typename T>
void copy_matrix(Matrix<T> to, Matrix<const T> from) {
  if (to.column_stride != 1) {
    to = transposed(to);
    from = transposed(from);
  }
  for (std::int64_t i = 0; i < to.rows; ++i) {
    const T* source = from.data + i * from.row_stride;
    T* target = to.data + i * to.row_stride;
    if (from.column_stride == 1) {
      std::copy_n(source, to.columns, target);
    } else {
      for (std::int64_t j = 0; j < to.columns; ++j) {
        target[j] = source[j * from.column_stride];
      }
    }
  }
}

enum class Order { by_rows, by_columns };

template <typename T>
Order order_of(Matrix<T> x) {
  return x.column_stride == 1 ? Order::by_rows : Order::by_columns;
}

/// Stacks `count` matrices into one tall matrix with the memory layout `order`. They have the shape of `first`, and
/// start `stride` elements apart. They are copied to `scratch` unless their memory already has that layout.
template <typename T>
Matrix<const T> stacked(Matrix<const T> first, std::int64_t count, std::int64_t stride, Order order, T* scratch) {
  const auto rows = count * first.rows;
  if (order_of(first) == order && (count == 1 || stride == first.rows * first.row_stride)) {
    return rows_of(first, {0, rows});
  }
  const auto all =
      order == Order::by_rows ? dense(scratch, rows, first.columns) : transposed(dense(scratch, first.columns, rows));
  for (std::int64_t i = 0; i < count; ++i) {
    copy_matrix(rows_of(all, {i * first.rows, first.rows}), shifted(first, i * stride));
  }
  return {all.data, all.rows, all.columns, all.row_stride, all.column_stride};
}

/// Uninitialised scratch memory, `elements` for each of several parallel tasks. No two tasks share a cache line.
template <typename T>
class TaskMemory {
 public:
  TaskMemory(std::int64_t tasks, std::int64_t elements)
      : stride_(at::round_up<std::int64_t>(elements, 16)),
        memory_(at::empty({tasks * stride_}, c10::CppTypeToScalarType<T>::value)) {}

  T* operator[](std::int64_t task) const { return memory_.data_ptr<T>() + task * stride_; }

 private:
  std::int64_t stride_;
  at::Tensor memory_;
};

}  // namespace laplace::detail::cpu
