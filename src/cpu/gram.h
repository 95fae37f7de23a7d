#pragma once

#include <ATen/core/Tensor.h>

#include <algorithm>
#include <cmath>
#include <cstdint>

#include "cpu/views.h"

// linalg::add_gram on the CPU: splits sum += xᵀx among threads.
namespace laplace::detail::cpu {

/// Walks the rows of x [batch, n, d] in panels: blocks of rows that are long enough to keep the kernels efficient and
/// short enough to stay in the cache. Short matrices of the batch are joined into one panel.
template <typename T>
class Panels {
 public:
  explicit Panels(const at::Tensor& x) : first_(first_matrix<const T>(x)), items_(x.size(0)), stride_(x.stride(0)) {
    if (stride_ == first_.rows * first_.row_stride) {
      first_.rows *= items_;
      items_ = 1;
    }
  }

  [[nodiscard]] std::int64_t rows() const { return items_ * first_.rows; }

  /// The elements of `scratch` that for_each needs; 0 if it reads the panels in place.
  [[nodiscard]] std::int64_t scratch_elements() const {
    return joins_items() ? std::min(rows(), panel_rows) * first_.columns : 0;
  }

  /// Splits the rows into `parts` nearly equal parts, and calls `use` with each panel of part `index`.
  template <typename Use>
  void for_each(std::int64_t parts, std::int64_t index, T* scratch, const Use& use) const {
    if (joins_items()) {
      for_ranges(part_of(items_, parts, index), panel_rows / first_.rows, [&](Range items) {
        use(stacked(shifted(first_, items.first * stride_), items.count, stride_, order_of(first_), scratch));
      });
      return;
    }
    for (auto rest = part_of(rows(), parts, index); rest.count > 0;) {
      const auto item = shifted(first_, rest.first / first_.rows * stride_);
      const auto row = rest.first % first_.rows;
      const auto count = std::min(rest.count, first_.rows - row);
      for_ranges({row, count}, panel_rows, [&](Range panel) { use(rows_of(item, panel)); });
      rest = {rest.first + count, rest.count - count};
    }
  }

 private:
  static constexpr std::int64_t panel_rows = 1024;

  [[nodiscard]] bool joins_items() const { return items_ > 1 && first_.rows <= panel_rows / 4; }

  Matrix<const T> first_;
  std::int64_t items_;
  std::int64_t stride_;
};

/// add_gram for a small `sum`: each thread adds some of the rows into a partial sum of its own. Starting those from
/// zero also avoids the rounding error of many small additions to a large running sum.
template <typename T>
void add_gram_by_rows(const Kernels<T>& kernels, const at::Tensor& sum, const Panels<T>& panels, std::int64_t threads) {
  const auto side = sum.size(0);
  const TaskMemory<T> scratch(threads, panels.scratch_elements());
  const TaskMemory<T> partials(threads, side * side);
  parallel_for(threads, [&](std::int64_t thread) {
    const auto partial = dense(partials[thread], side, side);
    set_zero(partial);
    panels.for_each(threads, thread, scratch[thread], [&](Matrix<const T> x) { kernels.add_gram(partial, x); });
  });
  for (std::int64_t thread = 0; thread < threads; ++thread) {
    add_elements(sum.data_ptr<T>(), partials[thread], side * side);
  }
}

/// add_gram for a large `sum`: each thread reads all the rows of x, and fills its own band of the lower triangle.
template <typename T>
void add_gram_by_bands(const Kernels<T>& kernels, const at::Tensor& sum, const Panels<T>& panels,
                       std::int64_t threads) {
  const auto whole = first_matrix<T>(sum);
  const auto edge = [&](std::int64_t band) {  // bands of equal area
    const auto share = static_cast<double>(band) / static_cast<double>(threads);
    return static_cast<std::int64_t>(static_cast<double>(whole.rows) * std::sqrt(share));
  };
  const TaskMemory<T> scratch(threads, panels.scratch_elements());
  parallel_for(threads, [&](std::int64_t thread) {
    const Range before{0, edge(thread)};
    const Range band{before.count, edge(thread + 1) - before.count};
    if (band.count == 0) {
      return;
    }
    const auto target = rows_of(whole, band);
    panels.for_each(1, 0, scratch[thread], [&](Matrix<const T> x) {
      kernels.add_gram(columns_of(target, band), columns_of(x, band));
      if (before.count > 0) {
        kernels.add_product(columns_of(target, before), transposed(columns_of(x, band)), columns_of(x, before));
      }
    });
  });
}

/// Implements Backend::add_gram.
template <typename T>
void add_gram(const Kernels<T>& kernels, const at::Tensor& sum, const at::Tensor& any_x) {
  const auto x = with_unit_stride(any_x);
  const Panels<T> panels(x);
  const auto side = sum.size(0);
  const auto threads = threads_for(panels.rows(), side, std::max<std::int64_t>(side / 2, 16));
  if (side <= 1024 && panels.rows() >= side * threads) {
    add_gram_by_rows(kernels, sum, panels, threads);
  } else {
    add_gram_by_bands(kernels, sum, panels, threads);
  }
}

}  // namespace laplace::detail::cpu
