#include "jacobian/hooks/autograd.h"

#include <c10/core/AutogradState.h>
#include <c10/util/ScopeExit.h>
#include <torch/csrc/autograd/engine.h>
#include <torch/csrc/autograd/variable.h>

#include <unordered_set>

namespace laplace::detail {

Edge edge_of(const Tensor& tensor) {
  return std::make_shared<torch::autograd::Edge>(torch::autograd::impl::gradient_edge(tensor));
}

std::vector<bool> reachable(const std::vector<Edge>& targets, const Edge& output) {
  std::unordered_set<const torch::autograd::Node*> seen{nullptr};
  std::vector<const torch::autograd::Node*> waiting{output->function.get()};
  while (!waiting.empty()) {
    const auto* node = waiting.back();
    waiting.pop_back();
    if (seen.insert(node).second) {
      for (const auto& edge : node->next_edges()) {
        waiting.push_back(edge.function.get());
      }
    }
  }
  std::vector<bool> result;
  result.reserve(targets.size());
  for (const auto& target : targets) {
    result.push_back(target->is_valid() && seen.contains(target->function.get()));
  }
  return result;
}

Tensors gradients_at(const std::vector<Edge>& targets, const Edge& output, const Tensor& cotangent,
                     bool differentiable) {
  if (targets.empty() || !output->is_valid()) {
    return Tensors(targets.size());
  }
  // On the calling thread, where its precision settings hold and no hand-over to a device's thread is paid for.
  auto& state = c10::AutogradState::get_tls_state();
  const auto restore = c10::make_scope_exit(
      [&state, before = state.get_multithreading_enabled()] { state.set_multithreading_enabled(before); });
  state.set_multithreading_enabled(false);
  torch::autograd::edge_list edges;
  for (const auto& target : targets) {
    edges.push_back(*target);
  }
  return torch::autograd::Engine::get_default_engine().execute({*output}, {cotangent}, /*keep_graph=*/true,
                                                               differentiable, /*accumulate_grad=*/false, edges);
}

}  // namespace laplace::detail
