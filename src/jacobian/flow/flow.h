#pragma once

#include <c10/core/StorageImpl.h>

#include <cstdint>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "jacobian/flow/axis_rules.h"

namespace laplace::detail {

/// One digit of the index of a tensor's values, in their logical order: the value at flat position p has the digit
/// (p / stride) % count. The examples of a batch are such a digit, and so are the tokens of a sequence.
struct Digit {
  std::int64_t stride = 1;
  std::int64_t count = 1;
};

/// A digit that lies within one axis, whose index i has the digit (i / inner) % count.
struct AxisDigit {
  std::int64_t axis = 0;
  std::int64_t inner = 1;
};

/// Nothing if the digit spans several axes.
std::optional<AxisDigit> within_axis(at::IntArrayRef shape, Digit digit);

/// A record of which values each op of one forward pass could read, whatever the data. From it, `trace` proves where a
/// digit of the output lies in earlier tensors: that example i of the output depends on example i of the input alone,
/// for instance. An op that no rule of axis_rules.cpp covers is taken to mix everything that it reads.
///
/// Digits are followed through memory rather than through tensors, so views and writes to them need no rules.
class Flow {
 public:
  /// What a trace proved.
  struct Proof {
    /// The op at which the digit was lost on the way to an input; empty if it is the first axis of them all.
    std::string obstacle{};
    /// For each site, the Digit::stride in its shape; 0 if it has none that is proved.
    std::vector<std::int64_t> site_strides{};
  };

  /// How a site relates to the op that is running.
  struct Anchor {
    enum class Kind : std::uint8_t {
      result,    ///< It is the op's first result.
      operand,   ///< It stands in for `operand`.
      repeated,  ///< It is a copy of `operand` for each index of the result's `axis`, on a new first axis.
      steps,     ///< It is [steps, examples, gates], for the examples on `axis` of `operand`.
    };

    Kind kind = Kind::result;
    Tensor operand{};
    std::int64_t axis = 0;
  };

  void add_inputs(const Tensors& inputs);
  void add_output(const Tensor& output);
  /// While an op runs. Sites are numbered in the order of these calls.
  void add_site(Anchor anchor, at::IntArrayRef shape);
  /// After an op has run: `call` holds its arguments.
  void add_op(const OpCall& call, const torch::jit::Stack& results);

  /// For a digit of the output.
  [[nodiscard]] Proof trace(Digit digit) const;
  /// For the examples, of which the output holds this many, one after the other.
  [[nodiscard]] Proof trace_examples(std::int64_t examples) const;

 private:
  static constexpr std::size_t constant = SIZE_MAX;

  /// Where a tensor's values lie. Strides and the offset count bytes.
  struct View {
    std::size_t memory = constant;
    c10::SmallVector<std::int64_t, 6> sizes{};
    c10::SmallVector<std::int64_t, 6> strides{};
    std::int64_t offset = 0;
    Letters letters{};
  };

  struct SiteAt {
    Anchor::Kind kind;
    std::size_t operand;
    std::int64_t axis;
    Shape shape;
    std::size_t number;
  };

  struct Step {
    c10::OperatorHandle op;
    std::vector<View> operands{};
    std::vector<View> results{};  ///< None if the op hands its operands' values to the network's code, as item() does.
    std::vector<SiteAt> sites{};
    bool keeps_order = false;
    std::int16_t joined = no_letter;
    std::int16_t pooled = no_letter;
  };

  class Tracer;

  [[nodiscard]] std::size_t memory_of(const Tensor& tensor) const;
  [[nodiscard]] View view_of(const Tensor& tensor, Letters letters = {}) const;
  void follow(const Tensor& tensor);

  // The memory whose values depend on an input or a site. The weak pointers keep its addresses from being used again.
  std::unordered_map<const void*, std::size_t> memories_;
  std::vector<c10::weak_intrusive_ptr<c10::StorageImpl>> owners_;
  std::vector<View> inputs_;
  std::vector<View> outputs_;
  std::vector<Step> steps_;
  std::vector<std::pair<Anchor, Shape>> open_sites_;
  std::size_t sites_ = 0;
};

}  // namespace laplace::detail
