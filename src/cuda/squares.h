#pragma once

#include <ATen/core/Tensor.h>
#include <ATen/ops/empty.h>

#include <cstdint>

#include "core/backend.h"
#include "core/chunks.h"
#include "cuda/kernels.h"

namespace laplace::detail::cuda {

/// The Backend routines that sum squares, built on the kernels of kernels.h: a kernel writes partial sums, and ATen
/// adds them up. `Launcher::run(kernel, device)` runs a kernel, on a GPU or, in the tests, on a simulated grid.
template <typename Launcher>
class Squares {
 public:
  static constexpr Backend backend() {
    return {.add_squared_products = chunks::add_squared_products<add_squares>,
            .weighted_squared_products = chunks::weighted_squared_products<weighted_squares>,
            .add_squares = add_squares,
            .weighted_squares = weighted_squares};
  }

 private:
  /// The kernel reads x once for each row of `weights`. With more rows than this, a matrix product is used instead.
  static constexpr std::int64_t most_fused_weightings = 4;

  template <typename T>
  static Strided<T> strided(const at::Tensor& x) {
    return {x.const_data_ptr<T>(), x.size(0), x.size(1), x.stride(0), x.stride(1)};
  }

  template <typename T>
  static at::Tensor column_partials(const at::Tensor& x) {
    const auto slices = slices_for(x.size(0), x.size(1));
    auto partials = at::empty({slices, x.size(1)}, x.options());
    Launcher::run(ColumnSquares<T>{strided<T>(x), slices, partials.template data_ptr<T>()}, x.device());
    return partials;
  }

  template <typename T>
  static at::Tensor row_partials(const at::Tensor& x, const at::Tensor& weights) {
    const auto lanes = lanes_for(x.size(0) * weights.size(0), x.size(1));
    auto partials = at::empty({x.size(0), weights.size(0), lanes}, x.options());
    Launcher::run(WeightedRowSquares<T>{strided<T>(x), strided<T>(weights), lanes, partials.template data_ptr<T>()},
                  x.device());
    return partials;
  }

  static void add_squares(const at::Tensor& sum, const at::Tensor& x) {
    sum.add_((x.scalar_type() == at::kFloat ? column_partials<float>(x) : column_partials<double>(x)).sum(0));
  }

  static at::Tensor weighted_squares(const at::Tensor& x, const at::Tensor& weights) {
    if (weights.size(0) > most_fused_weightings) {
      return chunks::weighted_squares(x, weights);
    }
    const auto partials =
        x.scalar_type() == at::kFloat ? row_partials<float>(x, weights) : row_partials<double>(x, weights);
    return partials.sum(2).t().contiguous();
  }
};

}  // namespace laplace::detail::cuda
