#include "jacobian/forward/forward_pass.h"

#include <c10/util/hash.h>

#include <algorithm>

#include "jacobian/forward/fast_convolution.h"
#include "jacobian/forward/max_pool.h"

namespace laplace::detail {

void ForwardPass::begin(const Tensors& inputs) {
  if (flow_) {
    flow_->add_inputs(inputs);
  }
  on_inputs(inputs);
}

void ForwardPass::end(const Tensor& output) {
  if (flow_) {
    flow_->add_output(output);
  }
  on_output(output);
}

void ForwardPass::on_op(const c10::OperatorHandle& op, torch::jit::Stack& stack) {
  const OpCall call(op, stack);
  ++ops_;
  signature_ = c10::hash_combine(signature_, std::hash<c10::OperatorHandle>()(op));
  drop_gradient_tricks(call);
  auto arguments = flow_ ? stack : torch::jit::Stack();
  auto logits = follows_logits_ ? logits_after(call) : std::nullopt;
  const auto products = call.products_per_result();

  if (call.kind == OpKind::embedding && untied_.defined() && is_same_memory(call.tensor(0), untied_)) {
    call.stack[0] = untied_.detach();
    call.run();
  } else {
    run(call);
  }
  if (flow_) {
    flow_->add_op(OpCall(op, arguments), stack);
  }

  const auto result = call.tensor(0);
  if (!result.defined()) {
    return;
  }
  if (logits && result.is_floating_point()) {
    std::erase_if(shadows_, [](const Shadow& shadow) { return shadow.owner.expired(); });
    const auto versions = version_of(result) + version_of(logits->values);
    shadows_.push_back({.owner = WeakTensor(result.getIntrusivePtr()), .logits = *logits, .versions = versions});
  }
  const auto flops = 2 * static_cast<double>(products * result.numel());
  flops_ += flops;
  graph_flops_ += result.requires_grad() ? flops : 0;
  if (op.schema().returns().front().alias_info() == nullptr) {
    const auto bytes = result.numel() * result.element_size();
    largest_bytes_ = std::max(largest_bytes_, bytes);
    graph_bytes_ += result.requires_grad() ? bytes : 0;
  }
}

std::optional<Logits> ForwardPass::logits_after(const OpCall& call) const {
  const auto input = call.tensor(0);
  if (call.kind == OpKind::softmax || call.kind == OpKind::sigmoid) {
    return Logits{.values = call.overwrites(0) ? input.clone() : input, .from_softmax = call.kind == OpKind::softmax};
  }
  if (call.kind == OpKind::join && call.stack[0].isTensorList()) {
    return joined_logits(call);
  }
  const bool passes_on = call.kind == OpKind::log_or_exp || call.rearranges();
  auto logits = passes_on && input.defined() ? logits_of(input) : std::nullopt;
  if (logits && call.rearranges()) {
    auto arguments = call.stack;
    // With the strides of `input`, whatever view the network takes of it can be taken of the logits too.
    const bool alike = logits->values.strides() == input.strides() && !call.overwrites(0);
    arguments[0] = alike ? logits->values : logits->values.clone(at::MemoryFormat::Contiguous);
    call.op.callBoxed(arguments);
    logits->values = arguments[0].toTensor();
  }
  return logits;
}

std::optional<Logits> ForwardPass::joined_logits(const OpCall& call) const {
  std::optional<Logits> logits;
  auto parts = call.stack[0].toTensorVector();
  for (auto& part : parts) {
    logits = logits_of(part);
    if (!logits) {
      return std::nullopt;
    }
    part = logits->values;
  }
  if (logits) {
    auto arguments = call.stack;
    arguments[0] = parts;
    call.op.callBoxed(arguments);
    logits->values = arguments[0].toTensor();
  }
  return logits;
}

std::optional<Logits> ForwardPass::logits_of(const Tensor& output) const {
  for (const auto& [owner, logits, versions] : shadows_) {
    if (owner._unsafe_get_target() == output.unsafeGetTensorImpl() &&
        versions == version_of(output) + version_of(logits.values)) {
      return logits;
    }
  }
  return std::nullopt;
}

Substitution::Substitution(const ParameterTable& parameters, const Tensors& values)
    : parameters_(parameters), stand_ins_(values.size()) {
  for (std::size_t i = 0; i < values.size(); ++i) {
    if (values[i].defined()) {
      const auto& original = parameters.value(i);
      const bool is_alike = values[i].strides() == original.strides() && values[i].dtype() == original.dtype();
      stand_ins_[i] =
          is_alike ? values[i] : original.new_empty_strided(original.sizes(), original.strides()).copy_(values[i]);
    }
  }
}

void Substitution::substitute(const OpCall& call) const {
  call.replace_tensors([&](std::size_t /*place*/, const Tensor& tensor) {
    const auto found = parameters_.find(tensor);
    return found && stand_ins_[*found].defined() ? parameters_.same_view(tensor, *found, stand_ins_[*found]) : tensor;
  });
}

void Substitution::run(const OpCall& call) {
  substitute(call);
  if (!run_fast_convolution(call) && (call.kind != OpKind::max_pool || !run_max_pool(call, nullptr))) {
    call.run();
  }
}

}  // namespace laplace::detail
