#pragma once

#include <c10/core/StorageImpl.h>

#include <cstdint>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "jacobian/flow/axis_rules.h"

namespace laplace::detail {

/// A logical index of a tensor, such as the example or the token, in a form that survives reshapes. The value at
/// row-major position p has the index (p / stride) % count, like one digit of a mixed-radix number.
///
/// In [B, T, C] the example is {.stride = T · C, .count = B}, and it still is after a reshape to [B · T, C].
struct Digit {
  std::int64_t stride = 1;
  std::int64_t count = 1;
};

/// A Digit that lies within one axis: index i of `axis` has the digit (i / inner) % Digit::count.
struct AxisDigit {
  std::int64_t axis = 0;
  std::int64_t inner = 1;
};

/// Finds the axis of `shape` that holds `digit`. Nothing if the digit spans several axes.
std::optional<AxisDigit> within_axis(at::IntArrayRef shape, Digit digit);

/// A dependence analysis of one forward pass: which values each op could read, whatever the data.
///
/// One backward pass gives per-example gradients only if the examples of the batch do not affect each other. `trace`
/// proves that by following an index of the output (a Digit) back through the ops, and also finds where that index lies
/// in each marked layer output. An op with no rule in axis_rules.cpp is taken to mix everything that it reads.
///
/// Digits are followed through memory rather than through tensors, so views and writes to them need no rules.
class Flow {
 public:
  /// What a trace proved.
  struct Proof {
    /// Empty if the output at index i of the digit depends only on row i of every input. Otherwise the name of the op
    /// at which the digit was lost.
    std::string obstacle{};
    /// For each layer output, the Digit::stride that the traced digit has in the layer output's tensor; 0 if none is
    /// proved.
    std::vector<std::int64_t> layer_output_strides{};
  };

  /// How a layer output relates to the op that is running.
  struct Anchor {
    enum class Kind : std::uint8_t {
      result,    ///< The layer output is the op's first result.
      operand,   ///< The layer output stands in for `operand`.
      repeated,  ///< The layer output has a copy of `operand` for each index of the result's `axis`, on a new first
                 ///< axis.
      steps,     ///< The layer output is a recurrent layer's [steps, examples, gates]. `operand` has the examples on
                 ///< `axis`.
    };

    Kind kind = Kind::result;
    Tensor operand{};
    std::int64_t axis = 0;
  };

  void add_inputs(const Tensors& inputs);
  void add_output(const Tensor& output);
  /// Announces a layer output of the op that is running, before add_op. Sites are numbered in the order of these calls.
  void add_layer_output(Anchor anchor, at::IntArrayRef shape);
  /// Records an op after it has run. `call` must hold its arguments as they were before the run.
  void add_op(const OpCall& call, const torch::jit::Stack& results);

  /// Follows a digit of the network's output back to the layer outputs and the inputs.
  [[nodiscard]] Proof trace(Digit digit) const;
  /// Traces the index of the example, for an output that holds this many `examples` one after the other.
  [[nodiscard]] Proof trace_examples(std::int64_t examples) const;

 private:
  /// View::memory of a tensor that depends on no input and no layer output.
  static constexpr std::size_t constant = SIZE_MAX;

  /// Where a tensor's values lie. Strides and the offset count bytes.
  struct View {
    std::size_t memory = constant;
    c10::SmallVector<std::int64_t, 6> sizes{};
    c10::SmallVector<std::int64_t, 6> strides{};
    std::int64_t offset = 0;
    Letters letters{};
    Tensor constant_values{};  ///< Kept for a constant that may differ from one example's place to another's.
  };

  /// An Anchor once its op is recorded: `operand` indexes Step::operands, and `number` is the layer output's index.
  struct OutputAt {
    Anchor::Kind kind;
    std::size_t operand;
    std::int64_t axis;
    Shape shape;
    std::size_t number;
  };

  /// One recorded op, with its AxisRule.
  struct Step {
    c10::OperatorHandle op;
    std::vector<View> operands{};
    std::vector<View> results{};  ///< None if the op hands its operands' values to the network's code, as item() does.
    std::vector<OutputAt> layer_outputs{};
    bool keeps_order = false;
    std::int16_t joined = no_letter;
    std::int16_t pooled = no_letter;
  };

  class Tracer;

  [[nodiscard]] std::size_t memory_of(const Tensor& tensor) const;
  [[nodiscard]] View view_of(const Tensor& tensor, Letters letters = {}) const;
  void follow(const Tensor& tensor);

  // Numbers each storage whose values depend on an input or a layer output. `owners_` keeps their addresses from being
  // reused.
  std::unordered_map<const void*, std::size_t> memories_;
  std::vector<c10::weak_intrusive_ptr<c10::StorageImpl>> owners_;
  std::vector<View> inputs_;
  std::vector<View> outputs_;
  std::vector<Step> steps_;
  std::vector<std::pair<Anchor, Shape>> open_layer_outputs_;
  std::size_t layer_outputs_ = 0;
  std::int64_t examples_ = 1;
};

}  // namespace laplace::detail
