#pragma once

#include <ATen/core/Tensor.h>

#include <array>
#include <cstdint>
#include <optional>

namespace laplace::detail {

/// The eigendecomposition of a symmetric matrix [d, d], or of a batch of them along a leading axis.
struct Eigenpairs {
  at::Tensor values;   ///< [d], in ascending order.
  at::Tensor vectors;  ///< [d, d], with one eigenvector in each column.
};

/// The geometry of a 2-D convolution. Each Pair is {height, width}.
struct Window {
  using Pair = std::array<std::int64_t, 2>;

  Pair size{};  ///< The size of the result.
  Pair stride{1, 1};
  Pair padding{};
  Pair dilation{1, 1};
  bool transposed = false;  ///< A transposed convolution, as in the backward pass from a layer's output to its input.
};

/// The table of numerical routines that a back end (CPU, CUDA or plain ATen) provides. linalg/linalg.h says what each
/// computes, and picks the table by the operands' device. A null entry falls back to ATen.
///
/// Operands arrive checked: on the back end's device, of one type, float32 or float64, not empty, needing no gradient,
/// and with any strides. Each `sum` is contiguous.
struct Backend {
  using Tensor = at::Tensor;

  Tensor (*matmul)(const Tensor& a, const Tensor& b) = nullptr;
  /// `x` is always [batch, n, d].
  void (*add_gram)(const Tensor& sum, const Tensor& x) = nullptr;
  void (*add_squared_products)(const Tensor& sum, const Tensor& g, const Tensor& a) = nullptr;
  Tensor (*weighted_squared_products)(const Tensor& g, const Tensor& a, const Tensor& weights) = nullptr;
  void (*add_squares)(const Tensor& sum, const Tensor& x) = nullptr;
  Tensor (*weighted_squares)(const Tensor& x, const Tensor& weights) = nullptr;
  Tensor (*squares_of_each)(const Tensor& x) = nullptr;
  Tensor (*weighted_squares_of_each)(const Tensor& x, const Tensor& weights) = nullptr;
  void (*add_run_gram)(const Tensor& sum, const Tensor& g, const Tensor& a, const at::IntArrayRef& lengths) = nullptr;
  /// `bias` is always defined.
  Tensor (*convolve)(const Tensor& images, const Tensor& weight, const Tensor& bias, const Window& window) = nullptr;
  /// The eigenpairs of each finite symmetric matrix in [batch, d, d], from its lower triangle; nothing if one did not
  /// converge.
  std::optional<Eigenpairs> (*eigh)(const Tensor& lowers) = nullptr;
  /// The lower Cholesky factor of one matrix [d, d], from its lower triangle; nothing if a pivot is not positive.
  std::optional<Tensor> (*cholesky)(const Tensor& lower) = nullptr;
};

}  // namespace laplace::detail
