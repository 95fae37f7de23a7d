#include "jacobian/flow/flow.h"

#include <c10/util/accumulate.h>

#include <algorithm>

namespace laplace::detail {
namespace {

/// Whether the op's results can have sizes that depend on its operands' values, which the network's code may read.
bool sizes_follow_values(const OpCall& call, c10::function_ref<bool(const Tensor&)> is_constant) {
  bool has_counts = false;
  call.for_each_tensor([&](std::size_t place, const Tensor& tensor) {
    const bool is_mask = call.kind == OpKind::index && place > 0 && tensor.element_size() == 1;
    has_counts |= (is_mask || call.op.schema().arguments()[place].name() == "repeats") && !is_constant(tensor);
  });
  return has_counts || call.kind == OpKind::sized_by_values;
}

bool differ_in_every_slice(const Tensor& a, const Tensor& b) {
  if (a.sizes() != b.sizes()) {
    return true;
  }
  const auto differences = a.ne(b);
  for (std::int64_t axis = 0; axis < a.dim(); ++axis) {
    if (!differences.movedim(axis, 0).reshape({a.size(axis), -1}).any(1).all().item<bool>()) {
      return false;
    }
  }
  return a.dim() > 0;
}

}  // namespace

std::optional<AxisDigit> within_axis(at::IntArrayRef shape, Digit digit) {
  std::int64_t stride = 1;
  for (auto axis = std::ssize(shape) - 1; axis >= 0 && stride > 0; stride *= shape[axis--]) {
    if (digit.stride % stride == 0 && (stride * shape[axis]) % (digit.stride * digit.count) == 0) {
      return AxisDigit{.axis = axis, .inner = digit.stride / stride};
    }
  }
  return std::nullopt;
}

std::size_t Flow::memory_of(const Tensor& tensor) const {
  const auto found = memories_.find(storage_of(tensor));
  return found == memories_.end() ? constant : found->second;
}

void Flow::follow(const Tensor& tensor) {
  if (memories_.try_emplace(storage_of(tensor), owners_.size()).second) {
    owners_.push_back(tensor.storage().getWeakStorageImpl());
  }
}

Flow::View Flow::view_of(const Tensor& tensor, Letters letters) const {
  if (tensor.layout() != at::kStrided || tensor.is_nested()) {
    return {};
  }
  View view{.memory = memory_of(tensor),
            .sizes = {tensor.sizes().begin(), tensor.sizes().end()},
            .offset = tensor.storage_offset() * tensor.element_size(),
            .letters = std::move(letters)};
  for (const auto stride : tensor.strides()) {
    view.strides.push_back(stride * tensor.element_size());
  }
  return view;
}

void Flow::add_inputs(const Tensors& inputs) {
  for (const auto& input : inputs) {
    follow(input);
    inputs_.push_back(view_of(input));
    examples_ = input.dim() > 0 ? input.size(0) : examples_;
  }
}

void Flow::add_output(const Tensor& output) {
  if (output.defined()) {
    outputs_.push_back(view_of(output));
  }
}

void Flow::add_layer_output(Anchor anchor, at::IntArrayRef shape) {
  open_layer_outputs_.emplace_back(std::move(anchor), shape.vec());
}

void Flow::add_op(const OpCall& call, const torch::jit::Stack& results) {
  const auto is_constant = [&](const Tensor& tensor) { return memory_of(tensor) == constant; };
  bool varies = !open_layer_outputs_.empty();
  c10::SmallVector<const void*, 4> viewed;
  call.for_each_tensor([&](std::size_t place, const Tensor& tensor) {
    varies |= call.reads_values(place) && !is_constant(tensor);
    if (!call.overwrites(place)) {
      viewed.push_back(storage_of(tensor));
    }
  });
  if (!varies || (results.empty() && !call.op.schema().is_mutable()) || call.op.hasTag(at::Tag::inplace_view)) {
    return;
  }
  if (call.name() == "equal" && (results[0].toBool() || differ_in_every_slice(call.tensor(0), call.tensor(1)))) {
    return;  // nn::MultiheadAttention asks it, and each example alone would get the same answer
  }

  c10::SmallVector<Tensor, 3> tensors;
  bool escapes = sizes_follow_values(call, is_constant);
  for (const auto& result : results) {
    for (const auto& item : result.isList() ? result.toListRef() : c10::ArrayRef(result)) {
      if (item.isTensor() && item.toTensor().defined()) {
        escapes |= item.toTensor().layout() != at::kStrided || item.toTensor().is_nested();
        tensors.push_back(item.toTensor());
      } else {
        escapes |= !item.isTensor() && !item.isNone();
      }
    }
  }
  const auto is_view = [&](const Tensor& result) { return std::ranges::count(viewed, storage_of(result)) > 0; };
  if (!escapes && open_layer_outputs_.empty() && !call.op.schema().is_mutable() &&
      std::ranges::all_of(tensors, is_view)) {
    return;
  }

  auto& step = steps_.emplace_back(Step{.op = call.op});
  AxisRule rule;
  if (escapes || tensors.empty()) {
    call.for_each_tensor([&](std::size_t, const Tensor& tensor) { rule.operands.push_back({tensor, {}}); });
  } else {
    rule = axis_rule(call, tensors, is_constant);
  }
  for (auto& [tensor, letters] : rule.operands) {
    auto& view = step.operands.emplace_back(view_of(tensor, std::move(letters)));
    // In x[arange(B), i], counting the examples is what keeps them apart.
    const bool is_index = call.name().starts_with("index") && !tensor.is_floating_point();
    for (std::size_t axis = 0; axis < view.letters.size() && view.memory == constant && examples_ > 1; ++axis) {
      if (view.letters[axis] != no_letter && axis < view.sizes.size() && view.sizes[axis] % examples_ == 0 &&
          view.strides[axis] != 0 && !is_index && !call.op.schema().is_mutable()) {
        view.constant_values = tensor;
      }
    }
  }
  for (std::size_t i = 0; i < rule.results.size(); ++i) {
    follow(tensors[i]);
    step.results.push_back(view_of(tensors[i], std::move(rule.results[i])));
  }
  step.keeps_order = rule.keeps_order;
  step.joined = rule.joined;
  step.pooled = rule.pooled;
  for (auto& [anchor, shape] : std::exchange(open_layer_outputs_, {})) {
    const auto* operand = std::ranges::find_if(
        rule.operands, [&wanted = anchor.operand](const auto& one) { return one.tensor.is_same(wanted); });
    step.layer_outputs.push_back({.kind = anchor.kind,
                                  .operand = static_cast<std::size_t>(operand - rule.operands.begin()),
                                  .axis = anchor.axis,
                                  .shape = std::move(shape),
                                  .number = layer_outputs_++});
  }
}

}  // namespace laplace::detail
