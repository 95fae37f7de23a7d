#pragma once

#include <ATen/core/Tensor.h>

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "core/backend.h"

/// The matrix products and factorisations in which fits and predictions spend their time. Each picks a back end by its
/// operands' device, and plain ATen whenever an operand needs a gradient. Operands share a device and a type, float32
/// or float64, and may have any strides. Operands that do not fit together throw an Error with the code internal.
///
/// In the shapes, R counts examples, K the vectors backpropagated for each, T positions (tokens or pixels), O a layer's
/// outputs and I its inputs. `a` is a layer's input, and `g` the gradient at its output.
namespace laplace::detail::linalg {

/// The product of a [m, k] and b [k, n]: [m, n]. Either or both may have a leading batch axis, as the result then does.
at::Tensor matmul(const at::Tensor& a, const at::Tensor& b);

/// Adds the Gram matrix xᵀx to the lower triangle of `sum` [d, d], for x [n, d], or x [batch, n, d] summed over the
/// batch. The upper triangle is left undefined. This is how Kronecker factors are accumulated.
void add_gram(const at::Tensor& sum, const at::Tensor& x);

/// Adds xᵀx to the lower triangle of `sum` [d, d], for the R·K gradients of a full curvature matrix in factored form:
///
///   x[r, k, p] = g[r, k, run that holds p] · a[r, p],   g [R, K, runs],   a [R, d]
///
/// A run is a range of consecutive columns that share a value of g, such as the weights that feed one output of a
/// linear layer. `lengths` gives the runs' sizes, which sum to d. The upper triangle is left undefined.
void add_run_gram(const at::Tensor& sum, const at::Tensor& g, const at::Tensor& a, at::IntArrayRef lengths);

/// The symmetric matrix with this lower triangle.
at::Tensor symmetric(const at::Tensor& lower);

/// Adds the elementwise squares of a layer's per-example weight gradients to `sum` [O, I], as a diagonal curvature
/// needs:
///
///   sum += Σ over r, k of (g[r, k]ᵀ a[r])²,   g [R, K, T, O],   a [R, T, I]
void add_squared_products(const at::Tensor& sum, const at::Tensor& g, const at::Tensor& a);

/// Weighted sums of the elementwise squares of a layer's per-example weight gradients, [M, R, K]:
///
///   result[m, r, k] = Σ over o, i of weights[m, o, i] · (g[r, k]ᵀ a[r])[o, i]²
///
/// for g [R, K, T, O], a [R, T, I] and `weights` [M, O, I]. With posterior variances as `weights`, this is the layer's
/// part of a predictive variance.
at::Tensor weighted_squared_products(const at::Tensor& g, const at::Tensor& a, const at::Tensor& weights);

/// sum[j] += Σ over i of x[i, j]², for x [n, d] and `sum` [d].
void add_squares(const at::Tensor& sum, const at::Tensor& x);

/// result[m, i] = Σ over j of weights[m, j] · x[i, j]², for x [n, d] and `weights` [M, d]: [M, n].
at::Tensor weighted_squares(const at::Tensor& x, const at::Tensor& weights);

/// result[b, j] = Σ over i of x[b, i, j]², for x [batch, n, d]: [batch, d].
at::Tensor squares_of_each(const at::Tensor& x);

/// result[b, i] = Σ over j of weights[b, j] · x[b, i, j]², for x [batch, n, d] and `weights` [batch, d]: [batch, n].
at::Tensor weighted_squares_of_each(const at::Tensor& x, const at::Tensor& weights);

/// at::convolution with one group, for images [N, channels, height, width]. `bias` may be undefined.
at::Tensor convolve(const at::Tensor& images, const at::Tensor& weight, const at::Tensor& bias, const Window& window);

/// Whether linalg::convolve is faster than LibTorch's convolution for these operands. It is only on the CPU: for many
/// small images with few channels, and for jobs so small that LibTorch's set-up would take longer than the work.
bool suits_convolve(const at::Tensor& images, const at::Tensor& weight, const Window& window);

using detail::Eigenpairs;

/// The eigendecomposition of a symmetric matrix [d, d], from its lower triangle. Throws numerical if the matrix is not
/// finite or the solver fails.
Eigenpairs eigh(const at::Tensor& lower);
/// The eigendecompositions of many symmetric matrices, of any sizes and types, from their lower triangles. Small ones
/// of one size are solved as a batch. Throws numerical as eigh does.
std::vector<Eigenpairs> eigh_each(const std::vector<at::Tensor>& lowers);

/// The lower Cholesky factor, from the lower triangle; nothing if the matrix is not positive definite.
std::optional<at::Tensor> cholesky(const at::Tensor& lower);

/// The bytes of memory that this process may use on the device.
std::int64_t memory_limit(at::Device device);

/// Throws unavailable_device, saying why, unless tensors can live on the device.
void require_device(at::Device device);

/// `tensor` on `device`. A copy from the host to a GPU goes through pinned memory and overlaps the work that is already
/// queued; work that is queued later waits for it.
at::Tensor upload(const at::Tensor& tensor, at::Device device);

/// One warning for each routine of the device's back end that failed its self-check against ATen, and so was replaced
/// by ATen's. The check runs once in each process.
std::vector<std::string> device_warnings(at::Device device);

}  // namespace laplace::detail::linalg
