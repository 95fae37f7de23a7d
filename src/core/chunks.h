#pragma once

#include <ATen/core/Tensor.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/matmul.h>
#include <ATen/ops/zeros.h>

#include <algorithm>
#include <cstdint>
#include <vector>

/// Backend routines written with ATen's matrix products, which the plain ATen and CUDA back ends share. They form their
/// intermediate products a chunk at a time, so that memory stays bounded. linalg/linalg.h gives the formulas.
namespace laplace::detail::chunks {

/// How many items of `item_elements` elements to hold at once, for the type and device of `like`: few enough for the
/// cache on a CPU, and enough to keep a GPU busy.
inline std::int64_t items_per_chunk(const at::Tensor& like, std::int64_t item_elements) {
  const std::int64_t bytes = like.is_cpu() ? 4 << 20 : 256 << 20;
  return std::max<std::int64_t>(1, bytes / like.element_size() / std::max<std::int64_t>(1, item_elements));
}

/// Calls `use` with the rows of x [batch, n, d], a chunk at a time, as matrices [rows, d].
template <typename Use>
void for_rows(const at::Tensor& x, const Use& use) {
  const auto step = items_per_chunk(x, x.size(1) * x.size(2));
  for (std::int64_t first = 0; first < x.size(0); first += step) {
    use(x.slice(0, first, first + step).flatten(0, 1));
  }
}

/// Calls `use` with the per-example weight gradients g[r, k]ᵀ a[r], for g [R, K, T, O] and a [R, T, I]. Each call gets
/// a matrix [pairs, O·I] with one row for each pair (r, k), in order.
template <typename Use>
void for_products(const at::Tensor& g, const at::Tensor& a, const Use& use) {
  const auto columns = g.size(1);
  const auto positions = g.size(2);
  const auto outputs = g.size(3);
  const auto inputs = a.size(2);
  const auto pairs = items_per_chunk(g, outputs * std::max(inputs, positions));
  const auto rows = std::max<std::int64_t>(1, pairs / std::max<std::int64_t>(1, columns));
  for (std::int64_t r = 0; r < g.size(0); r += rows) {
    for (std::int64_t k = 0; k < columns; k += pairs) {
      const auto part = g.slice(0, r, r + rows).slice(1, k, k + pairs);
      const auto products = at::matmul(part.transpose(2, 3).flatten(1, 2), a.slice(0, r, r + rows));
      use(products.reshape({part.size(0) * part.size(1), outputs * inputs}));
    }
  }
}

/// From this many rows up, a Gram matrix is large enough for one matrix product to keep a device busy. A smaller one is
/// only a few very long sums, which add_gram splits.
constexpr std::int64_t least_tiled_side = 128;

/// Implements Backend::add_gram. For a small `sum` the rows are added in blocks, because one long sum would leave a GPU
/// idle and lose digits in float32.
inline void add_gram(const at::Tensor& sum, const at::Tensor& x) {
  constexpr std::int64_t block_rows = 512;
  for_rows(x, [&](const at::Tensor& rows) {
    const auto count = x.size(2) < least_tiled_side ? rows.size(0) / block_rows : 0;
    if (count > 0) {
      const auto blocks = rows.slice(0, 0, count * block_rows).unflatten(0, {count, block_rows});
      sum.add_(at::matmul(blocks.mT(), blocks).sum(0));
    }
    const auto rest = rows.slice(0, count * block_rows);
    sum.addmm_(rest.t(), rest);
  });
}

/// Implements Backend::weighted_squares as a matrix product with the squares of x.
inline at::Tensor weighted_squares(const at::Tensor& x, const at::Tensor& weights) {
  std::vector<at::Tensor> parts;
  for (const auto& rows : x.split(items_per_chunk(x, x.size(1)))) {
    parts.push_back(at::matmul(weights, rows.square().t()));
  }
  return at::cat(parts, 1);
}

/// Implements Backend::add_squared_products, given a back end's add_squares.
template <auto add_squares>
void add_squared_products(const at::Tensor& sum, const at::Tensor& g, const at::Tensor& a) {
  for_products(g, a, [&](const at::Tensor& products) { add_squares(sum.flatten(), products); });
}

/// Implements Backend::weighted_squared_products, given a back end's weighted_squares as `weigh`.
template <auto weigh>
at::Tensor weighted_squared_products(const at::Tensor& g, const at::Tensor& a, const at::Tensor& weights) {
  const auto flat = weights.flatten(1);
  std::vector<at::Tensor> parts{at::zeros({weights.size(0), 0}, g.options())};
  for_products(g, a, [&](const at::Tensor& products) { parts.push_back(weigh(products, flat)); });
  return at::cat(parts, 1).view({weights.size(0), g.size(0), g.size(1)});
}

}  // namespace laplace::detail::chunks
