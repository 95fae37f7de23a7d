#pragma once

#include <ATen/core/Tensor.h>

#include <algorithm>
#include <cstdint>
#include <vector>

#include "cpu/views.h"

namespace laplace::detail::cpu {

/// linalg::add_run_gram on the CPU, which never forms the gradients. A run is a range of weights that share one value
/// of g. For runs u and v, the block of the sum is
///
///   Σ over r of m[r] · a[r, u]ᵀ a[r, v],   m[r] = Σ over k of g[r, k, u] · g[r, k, v]
///
/// where a[r, u] is the part of example r's row that lies in run u. So the sum over the K backpropagated vectors
/// (`cotangents`) is taken once for each pair of runs, instead of each pair of weights.
template <typename T>
class RunGram {
 public:
  RunGram(const Kernels<T>& kernels, const at::Tensor& sum, at::IntArrayRef lengths, std::int64_t cotangents)
      : kernels_(kernels), sum_(first_matrix<T>(sum)), cotangents_(cotangents) {
    std::int64_t held = 0;
    for (const auto length : lengths) {
      if (blocks_.empty() || held + length + cotangents > block_rows) {
        blocks_.push_back({std::ssize(runs_), 0});
        held = 0;
      }
      runs_.push_back({runs_.empty() ? 0 : runs_.back().first + runs_.back().count, length});
      ++blocks_.back().count;
      held += length + cotangents;
    }
  }

  /// Adds the examples in `g` [R, K, runs] and `a` [R, weights] to the sum. Both must be contiguous.
  void add(const at::Tensor& g, const at::Tensor& a) const {
    const auto weights = a.size(1);
    const auto threads = std::min(std::ssize(runs_), threads_for(a.size(0), weights, weights / 2));
    const auto longest = std::max(block_rows, std::ranges::max(runs_, {}, &Range::count).count);
    const auto all_g = dense(g.const_data_ptr<T>(), g.size(0), g.size(1) * g.size(2));
    const auto all_a = dense(a.const_data_ptr<T>(), a.size(0), weights);
    const TaskMemory<T> turned(1, (all_g.columns + weights) * stride);
    const TaskMemory<T> scratch(threads, longest * stride);
    T* const turned_a = turned[0] + (all_g.columns * stride);
    for_ranges({0, a.size(0)}, chunk, [&](Range rows) {
      kernels_.copy_rows(turned[0], stride, transposed(rows_of(all_g, rows)));
      kernels_.copy_rows(turned_a, stride, transposed(rows_of(all_a, rows)));
      parallel_for(threads, [&](std::int64_t thread) {
        for (const auto block : blocks_) {
          for (auto run = thread; run < std::ssize(runs_); run += threads) {
            add_block(run, block, turned[0], {turned_a, weights, rows.count, stride, 1}, scratch[thread]);
          }
        }
      });
    });
  }

 private:
  // Operands are transposed `chunk` examples at a time, so that examples lie along the SIMD lanes. A block of runs
  // stays in the L2 cache while it is multiplied by all later runs.
  static constexpr std::int64_t chunk = 256;
  static constexpr std::int64_t stride = chunk + 16;
  static constexpr std::int64_t block_rows = 256;

  void add_block(std::int64_t run, Range block, const T* g, Matrix<const T> a, T* scratch) const {
    const auto g_of = [&](std::int64_t index) {
      return Matrix<const T>{g + (index * stride), cotangents_, a.columns, std::ssize(runs_) * stride, 1};
    };
    Range columns{runs_[block.first].first, 0};
    for (auto other = block.first; other < block.first + block.count && other <= run; ++other) {
      kernels_.scale_by_dots(scratch + (columns.count * stride), rows_of(a, runs_[other]), g_of(run), g_of(other));
      columns.count += runs_[other].count;
    }
    if (columns.count > 0) {
      kernels_.add_product(columns_of(rows_of(sum_, runs_[run]), columns), rows_of(a, runs_[run]),
                           {scratch, a.columns, columns.count, 1, stride});
    }
  }

  const Kernels<T>& kernels_;
  Matrix<T> sum_;
  std::int64_t cotangents_;
  std::vector<Range> runs_;    ///< The weights of each run.
  std::vector<Range> blocks_;  ///< The runs of each block.
};

template <typename T>
void add_run_gram(const Kernels<T>& kernels, const at::Tensor& sum, const at::Tensor& g, const at::Tensor& a,
                  at::IntArrayRef lengths) {
  RunGram<T>(kernels, sum, lengths, g.size(1)).add(g.contiguous(), a.contiguous());
}

}  // namespace laplace::detail::cpu
