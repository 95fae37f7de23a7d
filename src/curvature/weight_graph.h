#pragma once

#include <vector>

#include "jacobian/forward/runner.h"
#include "jacobian/hooks/autograd.h"
#include "jacobian/weights/selection.h"

namespace laplace::detail {

/// One batch's output as a twice-differentiable autograd function of the chosen weights θ. products.h uses it in place
/// of the factored Jacobian when there are many outputs, since a product with the Jacobian J takes one or two backward
/// passes for each vector, however many outputs there are.
///
/// Vectors over θ are rows, with the weights in the order of the Selection's parameter blocks.
class WeightGraph {
 public:
  /// Runs the forward pass on `inputs`, with its own copy of the chosen weights.
  WeightGraph(const Runner& runner, const Selection& selection, const Tensors& inputs);

  /// The network's output [B, terms, C], attached to the graph.
  [[nodiscard]] const Tensor& output() const { return output_; }

  /// J v for each row v of `vectors` [S, |θ|]: [B, terms, C, S]. With `differentiable`, the result has a graph too.
  [[nodiscard]] Tensor times(const Tensor& vectors, bool differentiable) const;
  /// Jᵀu for each of the S slices u of `cotangents` [B, terms, C, S]: [S, |θ|].
  [[nodiscard]] Tensor transposed_times(const Tensor& cotangents) const;
  /// Gradient in θ of Σ value · cotangent: [|θ|]. `value` must have been computed from output(), or be the result of an
  /// earlier call with `differentiable` set.
  [[nodiscard]] Tensor gradient(const Tensor& value, const Tensor& cotangent, bool differentiable) const;

 private:
  Tensors leaves_;  // the copied weights, one flat tensor for each parameter block
  std::vector<Edge> edges_;
  Tensor output_;
};

}  // namespace laplace::detail
