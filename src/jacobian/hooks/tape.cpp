#include "jacobian/hooks/tape.h"

#include <c10/core/GradMode.h>

#include <algorithm>

#include "jacobian/forward/max_pool.h"

namespace laplace::detail {

std::optional<std::size_t> Tape::step_of(const Tensor& tensor) const {
  const auto found = values_.find(tensor.unsafeGetTensorImpl());
  if (found == values_.end() || found->second.version != version_of(tensor)) {
    return std::nullopt;
  }
  return found->second.step;
}

bool Tape::begin(const OpCall& call, const ParameterTable& parameters) {
  current_ = {.kind = Step::Kind::source};
  same_shape_ = false;
  Tensor input;
  std::size_t input_place = 0;
  call.for_each_tensor([&](std::size_t place, const Tensor& tensor) {
    if (!tensor.requires_grad() || !call.reads_values(place) || parameters.find(tensor)) {
      return;
    }
    const auto step = step_of(tensor);
    // Overwriting a view changes its base too.
    if (step && call.stack[place].isTensor() && !(call.overwrites(place) && tensor.is_view())) {
      current_.inputs.push_back(*step);
    } else {
      current_.kind = Step::Kind::unknown;
    }
    input = tensor;
    input_place = place;
  });
  if (current_.kind == Step::Kind::unknown || !input.defined() || !c10::GradMode::is_enabled()) {
    return false;
  }
  current_.kind = Step::Kind::unknown;
  classify(call, input, input_place);
  return current_.kind == Step::Kind::max_pool && run_max_pool(call, &current_.operand);
}

void Tape::classify(const OpCall& call, const Tensor& input, std::size_t place) {
  const auto is = [&](std::string_view name, double value) {
    const auto& argument = call.argument(name);
    return argument.isScalar() && argument.toScalar().toDouble() == value;
  };
  if (call.kind == OpKind::add && is("alpha", 1)) {
    current_.kind = Step::Kind::sum;
    same_shape_ = true;
    return;
  }
  if (current_.inputs.size() > 1) {
    return;
  }
  const bool is_product = call.kind == OpKind::addmm
                              ? place == 1 && is("alpha", 1)
                              : place == 0 && (call.kind == OpKind::linear || call.kind == OpKind::matmul);
  const auto weight = call.tensor(place + 1);
  if (is_product && input.dim() >= 2 && weight.dim() == 2 && weight.layout() == at::kStrided) {
    current_.kind = Step::Kind::linear;
    current_.operand = call.kind == OpKind::linear ? weight.detach() : weight.detach().t();
  } else if (call.kind == OpKind::convolution && place == 0 && input.dim() == weight.dim()) {
    current_.convolution = convolution_of(call, weight);
    current_.operand = weight.detach();
    // Padding by name can be uneven.
    const bool is_plain = !current_.convolution.transposed && !call.argument("padding").isString();
    current_.kind = is_plain ? Step::Kind::convolution : Step::Kind::unknown;
  } else if (call.kind == OpKind::max_pool && input.dim() == 4) {
    current_.kind = Step::Kind::max_pool;
  } else if (call.kind == OpKind::reshape) {
    current_.kind = Step::Kind::sum;
  } else if (call.is_pointwise(place)) {
    current_.kind = Step::Kind::pointwise;
    current_.before = edge_of(input);
    same_shape_ = true;
  }
}

bool Tape::fits_result(const Tensor& result) const {
  return result.dim() > 0 && result.numel() > 0 && std::ranges::all_of(current_.inputs, [&](std::size_t input) {
           const auto& step = steps_[input];
           return step.dtype == result.scalar_type() &&
                  (same_shape_ ? step.shape == result.sizes() : step.shape.front() == result.size(0));
         });
}

void Tape::end(const OpCall& call, std::optional<std::size_t> layer_output) {
  const auto result = call.tensor(0);
  if (!result.defined() || !result.requires_grad() ||
      (!layer_output && step_of(result))) {  // the last: it changed nothing
    return;
  }
  const bool is_known = current_.kind != Step::Kind::unknown && (layer_output || current_.kind != Step::Kind::source);
  if (!is_known || !fits_result(result)) {
    values_.erase(result.unsafeGetTensorImpl());
    return;
  }
  current_.shape = result.sizes().vec();
  current_.dtype = result.scalar_type();
  current_.layer_output = layer_output;
  current_.after = current_.before ? edge_of(result) : nullptr;
  values_.insert_or_assign(
      result.unsafeGetTensorImpl(),
      Value{.owner = WeakTensor(result.getIntrusivePtr()), .version = version_of(result), .step = steps_.size()});
  steps_.push_back(std::move(current_));
}

}  // namespace laplace::detail
