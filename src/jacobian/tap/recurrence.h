#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <utility>

#include "jacobian/forward/op_call.h"

namespace laplace::detail {

/// An LSTM, a GRU or a plain recurrent layer, written out step by step.
///
/// LibTorch's own ops give only the weights' gradient for the whole batch. Written out, each weight is a linear layer
/// with a position for each step, whose cotangent is that of the gates' sums, [steps, examples, gates · width].
struct Recurrence {
  enum class Cell : std::uint8_t { lstm, gru, tanh, relu };

  /// How a Tap takes part.
  struct Hooks {
    /// What to compute with in place of one of `weights`.
    std::function<Tensor(const Tensor& weight)> value_of;
    /// Makes the gates' sums a site. Returns the tensor to go on with, and the site's number.
    std::function<std::pair<Tensor, std::size_t>(const Tensor& sums)> mark;
    /// The weight multiplied `input` into that site's sums. A bias has an undefined input.
    std::function<void(const Tensor& weight, const Tensor& input, std::size_t site)> add_use;
  };

  /// For a call of the kind `recurrent`. Nothing for packed sequences, projections and active dropout.
  static std::optional<Recurrence> of(const OpCall& call);

  /// The op's results.
  [[nodiscard]] Tensors unroll(const Hooks& hooks) const;

  Cell cell = Cell::lstm;
  Tensor input{};
  Tensors states{};   ///< The hidden state at the start, and an LSTM's cell state.
  Tensors weights{};  ///< For each layer and direction: W_ih, W_hh, b_ih and b_hh. A bias may be undefined.
  std::int64_t directions = 1;
  bool batch_first = false;
  bool is_one_step = false;  ///< The op is a cell, whose tensors have no axis of steps or of layers.
};

}  // namespace laplace::detail
