#include <c10/core/GradMode.h>

#include <algorithm>
#include <stdexcept>
#include <utility>

#include "core/text.h"
#include "model/program/plan.h"

namespace laplace::detail {

/// All the state of one forward pass.
class Plan::Pass {
 public:
  Pass(const Graph& graph, at::Device device) : graph_(graph), device_(device), values_(graph.value_count) {
    for (const auto& [id, constant] : graph.constants) {
      values_[id] = constant;
    }
    // A module that shares its parameters can move them without the constants.
    for (const auto& tensor : graph.tensors) {
      const auto& value = tensor.named.value;
      values_[tensor.id] = value.device() == device ? value : value.to(device);
    }
  }

  torch::jit::Stack run(const Steps& steps, torch::jit::Stack inputs) {
    assign(steps.block->inputs, inputs);
    for (const auto& step : steps.steps) {
      run(step);
      release(step.freed);
    }
    auto outputs = gather(steps.block->outputs);
    release(steps.returned);
    return outputs;
  }

 private:
  void run(const Step& step) {
    const auto& node = *step.node;
    std::optional<c10::AutoGradMode> no_grad;
    if (node.no_grad) {
      no_grad.emplace(false);
    }
    std::optional<c10::impl::ExcludeDispatchKeyGuard> no_autocast;
    if (node.no_autocast) {
      no_autocast.emplace(c10::autocast_dispatch_keyset);
    }
    try {
      if (step.aten) {
        refuse_change_of_state(step);
        step.aten->run(values_, device_, stack_);
      } else if (step.builtin != nullptr) {
        stack_ = {step.builtin->run(gather(node.inputs))};
      } else if (node.op == "if") {
        stack_ = run(step.blocks[scalar_of(values_[node.inputs[0]]).toBool() ? 0 : 1], {});
      } else {
        stack_ = run_loop(step);
      }
    } catch (const c10::OutOfMemoryError&) {
      throw;
    } catch (const c10::Error& error) {
      fail(ErrorCode::invalid_data, "the network failed at {}: {}", describe(node), reason(error));
    }
    assign(node.outputs, stack_);
  }

  torch::jit::Stack run_loop(const Step& step) {
    auto state = gather(step.node->inputs);
    const auto turns = state[0].toInt();
    state.erase(state.begin());
    for (std::int64_t turn = 0; turn < turns && scalar_of(state[0]).toBool(); ++turn) {
      if (++turns_ > most_turns) {
        fail(ErrorCode::unsupported_network, "the network's loops take more than {} turns for one batch", turns_ - 1);
      }
      state[0] = turn;
      state = run(step.blocks[0], std::move(state));
    }
    state.erase(state.begin());
    return state;
  }

  void refuse_change_of_state(const Step& step) const {
    for (const auto id : step.aten->written()) {
      const auto& target = values_[id].toTensor();
      for (const auto& tensor : graph_.tensors) {
        if (target.is_alias_of(values_[tensor.id].toTensor())) {
          fail(ErrorCode::unsupported_network,
               "the network overwrites its own tensor '{}' with {}, so its output depends on earlier batches. Call "
               ".eval() on it first, or make that step work on a copy",
               tensor.named.name, step.node->op);
        }
      }
    }
  }

  [[nodiscard]] std::string describe(const GraphNode& node) const {
    for (const auto& tensor : graph_.tensors) {
      if (!tensor.named.name.empty() && std::ranges::count(node.inputs, tensor.id) > 0) {
        return text("{} with '{}'", node.op, tensor.named.name);
      }
    }
    return node.op;
  }

  [[nodiscard]] torch::jit::Stack gather(const Values& ids) const {
    torch::jit::Stack result;
    result.reserve(ids.size());
    for (const auto id : ids) {
      result.push_back(values_[id]);
    }
    return result;
  }

  void assign(const Values& ids, torch::jit::Stack& results) {
    for (std::size_t i = 0; i < ids.size(); ++i) {
      values_[ids[i]] = std::move(results.at(i));
    }
    results.clear();
  }

  void release(const Values& ids) {
    for (const auto id : ids) {
      values_[id] = c10::IValue();
    }
  }

  const Graph& graph_;
  at::Device device_;
  std::vector<c10::IValue> values_;
  torch::jit::Stack stack_;
  std::int64_t turns_ = 0;
};

at::Tensor Plan::run(const Tensors& inputs) const {
  const auto& tensors = graph_->tensors;
  const auto parameter = std::ranges::find(tensors, TensorRole::parameter, &GraphTensor::role);
  const auto device = (parameter != tensors.end() ? parameter->named.value : inputs.at(0)).device();
  torch::jit::Stack arguments(graph_->inputs.size());
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i].defined()) {
      arguments.at(i) = inputs[i];
    }
  }
  const auto outputs = Pass(*graph_, device).run(body_, std::move(arguments));
  if (!outputs[0].isTensor() || !outputs[0].toTensor().defined()) {
    fail(ErrorCode::unsupported_network, "the network's output is not a tensor, but {}", outputs[0].tagKind());
  }
  return outputs[0].toTensor();
}

}  // namespace laplace::detail
