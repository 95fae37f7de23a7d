#pragma once

#include <ATen/core/Tensor.h>
#include <ATen/ops/zeros.h>

#include <algorithm>
#include <cstdint>

#include "cpu/views.h"

namespace laplace::detail::cpu {

/// Forms a layer's per-example weight gradients g[r, k]ᵀ a[r], for g [R, K, T, O] and a [R, T, I], in tiles that are
/// consumed while they are still in the cache. The CPU's add_squared_products and weighted_squared_products use it.
///
/// Small gradients of one example go into one tile. A large gradient is cut into bands, which are ranges of the O
/// outputs. The pairs (r, k) are cut into ranges too, called shares, and each task takes one band of one share.
template <typename T>
class ProductTiles {
 public:
  struct Tile {
    std::int64_t band;   ///< The index of the range of outputs.
    std::int64_t share;  ///< The index of the range of pairs.
    Range pairs;         ///< The pairs (r, k) in this tile, numbered r·K + k.
    Range weights;       ///< The tile's range among the O·I elements of a gradient.
    T* values;           ///< [pairs, weights], contiguous. The callback may overwrite them.
  };

  ProductTiles(const at::Tensor& g, const at::Tensor& a) : g_(with_unit_stride(g)), a_(with_unit_stride(a)) {
    constexpr std::int64_t tile_elements = (512 << 10) / sizeof(T);
    const auto outputs = g.size(3);
    const auto pairs = g.size(0) * g.size(1);
    const auto threads = threads_for(pairs, g.size(2) + 8, outputs, a.size(2));
    // `a` is repacked for every tile, which too few rows would not pay for.
    tile_rows_ = std::max<std::int64_t>(96, tile_elements / std::max(a.size(2), g.size(2)));
    bands_ = at::ceil_div(outputs, tile_rows_);
    if (bands_ >= threads || pairs < threads) {
      bands_ = std::min(outputs, at::round_up(bands_, threads));
    } else {
      while (threads % bands_ != 0 && bands_ < outputs) {
        ++bands_;
      }
    }
    shares_ = std::clamp<std::int64_t>(threads / bands_, 1, pairs);
    threads_ = std::min(threads, bands_ * shares_);
    tile_rows_ = std::min(tile_rows_, g.size(1) * outputs);
  }

  [[nodiscard]] std::int64_t bands() const { return bands_; }
  [[nodiscard]] std::int64_t shares() const { return shares_; }

  /// Calls `use` with each tile, from several threads. Tiles of one band and share come from one thread.
  template <typename Use>
  void for_each(const Kernels<T>& kernels, const Use& use) const {
    const TaskMemory<T> values(threads_, tile_rows_ * a_.size(2));
    const TaskMemory<T> scratch(threads_, tile_rows_ * a_.size(1));
    parallel_for(threads_, [&](std::int64_t thread) {
      const auto tasks = part_of(bands_ * shares_, threads_, thread);
      for (auto task = tasks.first; task < tasks.first + tasks.count; ++task) {
        run(kernels, task % bands_, task / bands_, values[thread], scratch[thread], use);
      }
    });
  }

 private:
  template <typename Use>
  void run(const Kernels<T>& kernels, std::int64_t band, std::int64_t share, T* values, T* scratch,
           const Use& use) const {
    const auto columns = g_.size(1);
    const auto outputs = part_of(g_.size(3), bands_, band);
    const auto g = rows_of(transposed(first_matrix<const T>(g_)), outputs);
    const auto a = first_matrix<const T>(a_);
    const Range weights{outputs.first * a.columns, outputs.count * a.columns};
    for (auto rest = part_of(g_.size(0) * columns, shares_, share); rest.count > 0;) {
      const auto r = rest.first / columns;
      const auto count = std::min(rest.count, columns - rest.first % columns);
      for_ranges({rest.first, count}, tile_rows_ / outputs.count, [&](Range pairs) {
        const auto first = shifted(g, r * g_.stride(0) + pairs.first % columns * g_.stride(1));
        const auto left = stacked(first, pairs.count, g_.stride(1), order_of(first), scratch);
        kernels.multiply(dense(values, left.rows, a.columns), left, shifted(a, r * a_.stride(0)));
        use(Tile{.band = band, .share = share, .pairs = pairs, .weights = weights, .values = values});
      });
      rest = {rest.first + count, rest.count - count};
    }
  }

  at::Tensor g_;
  at::Tensor a_;
  std::int64_t tile_rows_;
  std::int64_t bands_;
  std::int64_t shares_;
  std::int64_t threads_;
};

template <typename T>
void add_squared_products(const Kernels<T>& kernels, const at::Tensor& sum, const at::Tensor& g, const at::Tensor& a) {
  const ProductTiles<T> tiles(g, a);
  const auto partials = at::zeros({tiles.shares(), sum.numel()}, sum.options());
  const auto sums = first_matrix<T>(partials);
  tiles.for_each(kernels, [&](const auto& tile) {
    kernels.add_squares(rows_of(sums, {tile.share, 1}).data + tile.weights.first,
                        dense<const T>(tile.values, tile.pairs.count, tile.weights.count));
  });
  for (std::int64_t share = 0; share < tiles.shares(); ++share) {
    add_elements(sum.data_ptr<T>(), rows_of(sums, {share, 1}).data, sums.columns);
  }
}

template <typename T>
at::Tensor weighted_squared_products(const Kernels<T>& kernels, const at::Tensor& g, const at::Tensor& a,
                                     const at::Tensor& weights) {
  const ProductTiles<T> tiles(g, a);
  const auto flat = weights.contiguous().flatten(1);
  const auto factors = first_matrix<const T>(flat);
  const auto pairs = g.size(0) * g.size(1);
  const auto partials = at::zeros({tiles.bands(), factors.rows, pairs}, g.options());
  const auto sums = first_matrix<T>(partials);
  tiles.for_each(kernels, [&](const auto& tile) {
    if (factors.rows == 1) {
      kernels.add_weighted_squares(sums.data + (tile.band * pairs) + tile.pairs.first,
                                   dense<const T>(tile.values, tile.pairs.count, tile.weights.count),
                                   factors.data + tile.weights.first);
      return;
    }
    kernels.square(tile.values, tile.values, tile.pairs.count * tile.weights.count);
    kernels.add_product(columns_of(shifted(sums, tile.band * factors.rows * pairs), tile.pairs),
                        columns_of(factors, tile.weights),
                        transposed(dense<const T>(tile.values, tile.pairs.count, tile.weights.count)));
  });
  return partials.sum(0).view({factors.rows, g.size(0), g.size(1)});
}

}  // namespace laplace::detail::cpu
