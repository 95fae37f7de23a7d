#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <unordered_map>
#include <vector>

#include "jacobian/forward/convolution.h"
#include "jacobian/forward/op_call.h"
#include "jacobian/forward/parameter_table.h"
#include "jacobian/hooks/autograd.h"

namespace laplace::detail {

/// A list of the differentiable ops of one forward pass, through which all K cotangents are backpropagated together.
///
/// Autograd takes one cotangent at a time, and in a small network its overhead costs more than the arithmetic. The tape
/// knows only the commonest ops, each of which keeps examples apart on axis 0. If any other op lies between a marked
/// layer output and the network's output, Linearization uses autograd throughout.
class Tape {
 public:
  /// One op, with what its backward pass needs. A `source` is a layer output that depends on no earlier step.
  struct Step {
    enum class Kind : std::uint8_t { unknown, source, sum, pointwise, linear, convolution, max_pool };

    Kind kind = Kind::unknown;
    std::vector<std::size_t> inputs{};  ///< Indices of earlier steps. A reshape is a `sum` with one input.
    Shape shape{};                      ///< The shape of the op's result.
    at::ScalarType dtype{};
    std::optional<std::size_t>
        layer_output{};  ///< Index in LayerHooks::layer_outputs, if the result is a layer output.
    Tensor operand{};    ///< A layer's weight, as [outputs, inputs] if it is linear; or a pooling's argmax indices.
    Convolution convolution{};
    Edge before{};  ///< A pointwise op's input. Autograd from `after` to here gives the op's derivative.
    Edge after{};   ///< A pointwise op's result.
  };

  /// Call it before an op runs, to record its arguments. It runs a max pooling itself, to get the indices of the
  /// maxima, and then returns true. Otherwise the caller must run the op.
  bool begin(const OpCall& call, const ParameterTable& parameters);
  /// Call it after the op that was given to `begin` has run. `layer_output` is the index of its result in
  /// LayerHooks::layer_outputs, if any.
  void end(const OpCall& call, std::optional<std::size_t> layer_output);

  /// The step that made `tensor`, if the tape knows that op and all differentiable ops behind it. A sweep can start
  /// there.
  [[nodiscard]] std::optional<std::size_t> step_of(const Tensor& tensor) const;
  /// Backpropagates `cotangents` [B, K, one example's shape] from the result of step `start`. Returns the gradients at
  /// each of the `layer_outputs` layer outputs, as [B, K, one example's shape there], or undefined where none arrives.
  [[nodiscard]] Tensors sweep(std::size_t start, const Tensor& cotangents, std::size_t layer_outputs) const;

 private:
  struct Value {
    WeakTensor owner;
    std::int64_t version;
    std::size_t step;
  };

  void classify(const OpCall& call, const Tensor& input, std::size_t place);
  [[nodiscard]] bool fits_result(const Tensor& result) const;

  std::vector<Step> steps_;
  std::unordered_map<const c10::TensorImpl*, Value> values_;
  Step current_;
  bool same_shape_ = false;  // the current op must keep its inputs' shape
};

}  // namespace laplace::detail
