#pragma once

#include <memory>

#include "posterior/blockwise/blockwise.h"

/// The `diag` structure: the exact diagonal of the curvature (Denker and LeCun, 1990),
///
///   H ≈ diag(s),   s = sum of g², squared elementwise  [|θ|]
///
/// where g runs over the backpropagated gradients of every example. The posterior is that of blockwise/blockwise.h.
namespace laplace::detail {

Footprint diag_footprint(const FitSetup& setup);
std::unique_ptr<Fitter> diag_fitter(const FitSetup& setup);

/// Adds the elementwise squares of all the gradients in `block` to `sum` [block.size], in place. The caller must skip a
/// block whose form is Block::Form::zero.
void add_diagonal(const Tensor& sum, const Block& block);
/// Wraps a summed diagonal as an Eigenblock, on the CPU and in `dtype`. Throws numerical if it is not finite.
Eigenblock diagonal_block(const Tensor& diagonal, at::ScalarType dtype);

}  // namespace laplace::detail
