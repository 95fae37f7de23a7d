#pragma once

#include <ATen/core/Tensor.h>
#include <ATen/ops/empty.h>

#include <algorithm>
#include <cstdint>
#include <numeric>

#include "cpu/views.h"

namespace laplace::detail::cpu {

/// Implements Backend::matmul on the CPU. Threads take whole matrices of a batch if there are enough, and otherwise
/// split each result along its longer side.
template <typename T>
at::Tensor matmul(const Kernels<T>& kernels, const at::Tensor& any_a, const at::Tensor& any_b) {
  const auto a = with_unit_stride(any_a);
  const auto b = with_unit_stride(any_b);
  const auto count_of = [](const at::Tensor& x) { return x.dim() == 3 ? x.size(0) : 1; };
  const auto stride_of = [&](const at::Tensor& x) { return count_of(x) > 1 ? x.stride(0) : 0; };
  const auto a_stride = stride_of(a);
  const auto b_stride = stride_of(b);
  auto items = std::max(count_of(a), count_of(b));
  auto left = first_matrix<const T>(a);
  const auto right = first_matrix<const T>(b);
  auto result = a.dim() == 2 && b.dim() == 2 ? at::empty({left.rows, right.columns}, a.options())
                                             : at::empty({items, left.rows, right.columns}, a.options());

  // One tall product repacks b once, not once for each item.
  if (b_stride == 0 && a_stride == left.rows * left.row_stride) {
    left.rows *= items;
    items = 1;
  }
  const auto first = dense(result.template data_ptr<T>(), left.rows, right.columns);
  const auto threads = threads_for(items, left.rows, left.columns, right.columns);
  const auto longer_side = std::max(first.rows, first.columns);
  const auto parts = items >= 8 * threads ? 1 : std::min(threads / std::gcd(threads, items), longer_side);

  parallel_for(threads, [&](std::int64_t thread) {
    const auto share = part_of(items * parts, threads, thread);
    for (auto task = share.first; task < share.first + share.count; ++task) {
      const auto item = task / parts;
      const auto part = part_of(longer_side, parts, task % parts);
      const auto rows = first.rows == longer_side ? part : Range{0, first.rows};
      const auto columns = first.rows == longer_side ? Range{0, first.columns} : part;
      const auto target = columns_of(shifted(first, item * first.rows * first.columns), columns);
      kernels.multiply(rows_of(target, rows), rows_of(shifted(left, item * a_stride), rows),
                       columns_of(shifted(right, item * b_stride), columns));
    }
  });
  return result;
}

}  // namespace laplace::detail::cpu
