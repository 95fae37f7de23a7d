#pragma once

#include <vector>

#include "jacobian/forward/runner.h"
#include "jacobian/tap/autograd.h"
#include "jacobian/weights/selection.h"

namespace laplace::detail {

/// A batch's output as a function of the chosen weights, in plain autograd. Each product takes one or two passes over
/// the batch, however many outputs there are. Vectors over the weights are rows, in piece order.
class WeightGraph {
 public:
  WeightGraph(const Runner& runner, const Selection& selection, const Tensors& inputs);

  /// [B, terms, C], with its graph.
  [[nodiscard]] const Tensor& output() const { return output_; }

  /// The Jacobian times each of `vectors` [S, |θ|]: [B, terms, C, S].
  [[nodiscard]] Tensor times(const Tensor& vectors, bool differentiable) const;
  /// Its transpose times each of `cotangents` [B, terms, C, S]: [S, |θ|].
  [[nodiscard]] Tensor transposed_times(const Tensor& cotangents) const;
  /// The gradient of `value`, which was computed from output(), weighted by `cotangent`: [|θ|].
  [[nodiscard]] Tensor gradient(const Tensor& value, const Tensor& cotangent, bool differentiable) const;

 private:
  Tensors leaves_;  // one for each piece
  std::vector<Edge> edges_;
  Tensor output_;
};

}  // namespace laplace::detail
