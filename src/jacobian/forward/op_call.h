#pragma once

#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/core/stack.h>

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>

#include "core/ops.h"
#include "core/tensor_memory.h"

namespace laplace::detail {

/// The families of ATen ops that get special treatment. An in-place form is in the family of its plain form.
enum class OpKind : std::uint8_t {
  other,
  linear,
  addmm,
  matmul,
  product,  ///< Any other product that may act as a linear layer.
  convolution,
  embedding,
  add,
  subtract,
  multiply,
  prelu,
  channel_norm,   ///< Batch, group or instance norm, whose gain runs along axis 1.
  trailing_norm,  ///< Layer or RMS norm, whose gain runs along the last axes.
  max_pool,
  recurrent,  ///< A whole recurrent layer, or one step of it.
  attention,
  softmax,
  sigmoid,
  log_or_exp,
  join,       ///< cat, stack and their kin.
  rearrange,  ///< Moves or converts the values of its first argument, and reads no values of any other.
  reshape,    ///< A rearrangement that keeps the values in their order, such as view or flatten.
  like,       ///< Reads only its arguments' shapes and types, as zeros_like does.
  detach,
  rounding,         ///< A step function, whose derivative is zero.
  sized_by_values,  ///< The sizes of its results depend on the values of its arguments.
  index,
};

/// One op that a ForwardPass has intercepted, as a view of the dispatcher's stack. The stack holds the op's arguments
/// until `run` replaces them by its results. A `place` is an index into that stack.
struct OpCall {
  OpCall(const c10::OperatorHandle& handle, torch::jit::Stack& values);

  void run() const { op.callBoxed(stack); }
  /// "add" for aten::add_.Tensor; empty for an op that is not ATen's.
  [[nodiscard]] std::string_view name() const;
  /// The place of the argument that the op's schema calls `name`, if it has one.
  [[nodiscard]] std::optional<std::size_t> position(std::string_view name) const;
  /// The argument that the op's schema calls `name`; None if it has no such argument.
  [[nodiscard]] const c10::IValue& argument(std::string_view name) const;
  /// The tensor at `place`; undefined if the stack holds anything else there, or is shorter.
  [[nodiscard]] Tensor tensor(std::size_t place) const;
  [[nodiscard]] bool overwrites(std::size_t place) const;
  /// False if the op reads only the shape and type of the argument at `place`.
  [[nodiscard]] bool reads_values(std::size_t place) const;
  [[nodiscard]] bool may_return_view() const;
  [[nodiscard]] bool rearranges() const { return kind == OpKind::rearrange || kind == OpKind::reshape; }
  /// Whether each value of the result depends on only the corresponding value of the argument at `place`.
  [[nodiscard]] bool is_pointwise(std::size_t place) const;

  /// About how many multiplications make each value of a layer's or an attention's result; 0 for other ops.
  [[nodiscard]] std::int64_t products_per_result() const;

  /// Calls `visit(place, tensor)` for each tensor on the stack, those in lists too.
  template <typename Visit>
  void for_each_tensor(const Visit& visit) const {
    for (std::size_t place = 0; place < stack.size(); ++place) {
      const auto items = stack[place].isList() ? stack[place].toListRef() : c10::ArrayRef(stack[place]);
      for (const auto& item : items) {
        if (item.isTensor() && item.toTensor().defined()) {
          visit(place, item.toTensor());
        }
      }
    }
  }

  /// Puts `replace(place, tensor)` in the place of each tensor on the stack.
  template <typename Replace>
  void replace_tensors(const Replace& replace) const {
    for (std::size_t place = 0; place < stack.size(); ++place) {
      if (auto& value = stack[place]; value.isTensor() && value.toTensor().defined()) {
        value = replace(place, value.toTensor());
      } else if (value.isTensorList()) {
        auto items = value.toTensorVector();  // a copy, since the caller may keep the list
        for (auto& item : items) {
          item = item.defined() ? replace(place, item) : item;
        }
        value = items;
      }
    }
  }

  const c10::OperatorHandle& op;
  torch::jit::Stack& stack;
  OpKind kind;
};

/// Turns off an embedding's `scale_grad_by_freq` and `sparse`, so that its backward pass gives the true, dense
/// gradient. The op's result is unchanged.
void drop_gradient_tricks(const OpCall& call);

/// Runs attention without its fused kernels, which have no second derivative.
void run_plain_attention(const OpCall& call);

}  // namespace laplace::detail
