#pragma once

#include <c10/util/SmallVector.h>

#include <cstdint>

#include "jacobian/forward/op_call.h"

/// Says, for each ATen op, which axes of its operands correspond to which axes of its results. Flow chains these rules
/// to prove that the examples of a batch stay apart. A missing rule only costs time, but a wrong one gives wrong
/// gradients.
namespace laplace::detail {

/// A letter for each axis of a tensor, as in einsum's notation. Where an operand's axis and a result's axis have the
/// same letter, the result's values at index i of its axis depend on that operand only through index i of the other.
using Letters = c10::SmallVector<std::int16_t, 6>;

/// The letter of an axis that corresponds to no other.
inline constexpr std::int16_t no_letter = -1;

/// How the axes of one op's operands correspond to those of its results.
struct AxisRule {
  struct Operand {
    Tensor tensor;
    Letters letters;
  };

  /// Every tensor whose values the op reads. For an op that no rule covers, none of them has letters.
  c10::SmallVector<Operand, 3> operands{};
  c10::SmallVector<Letters, 1> results{};
  /// The op is a reshape: its result holds the first operand's values in the same order. Letters are then unused.
  bool keeps_order = false;
  /// Along the axis with this letter, the result is the operands end to end, as in cat and repeat.
  std::int16_t joined = no_letter;
  /// Along the axis with this letter, each index of the result comes from an equally long stretch of consecutive
  /// indices of the operand.
  std::int16_t pooled = no_letter;
};

/// The rule for an op that has just run. `call` holds its arguments, and `results` the tensors that it returned.
/// `is_constant` says whether a tensor is independent of the data, so that a rule may rely on its values.
AxisRule axis_rule(const OpCall& call, c10::ArrayRef<Tensor> results,
                   c10::function_ref<bool(const Tensor&)> is_constant);

}  // namespace laplace::detail
