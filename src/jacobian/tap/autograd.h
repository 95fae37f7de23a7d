#pragma once

#include <memory>
#include <vector>

#include "core/ops.h"

namespace torch::autograd {
struct Edge;
}

/// Every call into autograd's internals, which differ between versions of LibTorch.
namespace laplace::detail {

/// A place in the graph. It stays where it is when its tensor is overwritten.
using Edge = std::shared_ptr<const torch::autograd::Edge>;

Edge edge_of(const Tensor& tensor);

/// For each target, whether the graph leads to it from `output`.
std::vector<bool> reachable(const std::vector<Edge>& targets, const Edge& output);

/// The gradient at each target, undefined where the output does not depend on it. No other gradient is computed, the
/// graph is kept, and no tensor's `.grad` changes.
Tensors gradients_at(const std::vector<Edge>& targets, const Edge& output, const Tensor& cotangent,
                     bool differentiable);

}  // namespace laplace::detail
