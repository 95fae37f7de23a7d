#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <utility>

#include "jacobian/forward/op_call.h"

namespace laplace::detail {

/// An LSTM, a GRU or a plain recurrent layer, written out step by step so that the LayerHooks can get per-example
/// gradients.
///
/// LibTorch's fused ops give only the weights' gradient summed over the batch. Written out, each weight is a linear
/// layer with one position for each time step. Its output is the gates' pre-activations,
/// [steps, examples, gates · width].
struct Recurrence {
  enum class Cell : std::uint8_t { lstm, gru, tanh, relu };

  /// The callbacks by which `unroll` reports its layers to the LayerHooks.
  struct Hooks {
    /// Returns the tensor to compute with in place of one of `weights`.
    std::function<Tensor(const Tensor& weight)> value_of;
    /// Marks the gates' pre-activations `sums` as a LayerOutput. Returns the tensor to go on with, and the layer
    /// output's index.
    std::function<std::pair<Tensor, std::size_t>(const Tensor& sums)> mark;
    /// Reports that `weight` times `input` was added into the pre-activations at `layer_output`. For a bias, `input` is
    /// undefined.
    std::function<void(const Tensor& weight, const Tensor& input, std::size_t layer_output)> add_use;
  };

  /// Reads the arguments of an OpKind::recurrent call. Returns nothing for the forms that cannot be written out, such
  /// as packed sequences, projections and active dropout.
  static std::optional<Recurrence> of(const OpCall& call);

  /// Runs the layer, and returns what the fused op would: the outputs of all steps, unless it is a cell, and then the
  /// final states.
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
