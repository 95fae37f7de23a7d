#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "jacobian/flow/flow.h"
#include "jacobian/forward/op_call.h"
#include "jacobian/forward/parameter_table.h"
#include "model/ops/observer.h"

namespace laplace::detail {

/// The input of the softmax or sigmoid that produced a tensor, reshaped and rearranged as that tensor has been since.
/// It lets a fit use the logits of a network that returns probabilities.
struct Logits {
  Tensor values;
  bool from_softmax = false;  ///< False for a sigmoid.
};

/// Sees each op of one forward pass, which Runner::run starts. The base class measures the pass, and can record its
/// Flow and follow its logits. Subclasses such as LayerHooks override `run` to change how ops are executed.
class ForwardPass : public OpObserver {
 public:
  void on_op(const c10::OperatorHandle& op, torch::jit::Stack& stack) final;
  /// Call it before the network runs, with the tensors that the network gets and not with copies.
  void begin(const Tensors& inputs);
  /// Call it after the network has run, with the tensor that it returned and not with a copy.
  void end(const Tensor& output);

  /// Turns on the recording of flow(). Call it before the pass.
  void record_flow() { flow_.emplace(); }
  /// Null unless record_flow was called.
  [[nodiscard]] const Flow* flow() const { return flow_ ? &*flow_ : nullptr; }

  /// Turns on the tracking that logits_of needs. Call it before the pass.
  void follow_logits() { follows_logits_ = true; }
  /// The logits behind `output`, if a softmax or a sigmoid made it and only logs, exps, joins and rearrangements
  /// followed.
  [[nodiscard]] std::optional<Logits> logits_of(const Tensor& output) const;

  /// Makes embedding lookups in the parameter `table` read it as a constant, which neither gradients nor substituted
  /// values reach. This unties an output layer from the embedding that shares its weight. Call it before the pass.
  void untie(Tensor table) { untied_ = std::move(table); }

  [[nodiscard]] std::int64_t ops() const { return ops_; }
  /// Estimated floating-point operations of the pass's matrix products, convolutions and attention.
  [[nodiscard]] double flops() const { return flops_; }
  /// The part of flops() in ops that a backward pass goes through.
  [[nodiscard]] double graph_flops() const { return graph_flops_; }
  /// An estimate of the most memory that the run's results held at once.
  [[nodiscard]] std::int64_t peak_bytes() const { return (3 * largest_bytes_) + graph_bytes_; }
  /// A hash of the sequence of ops, which is equal for passes that call the same ops in the same order.
  [[nodiscard]] std::size_t signature() const { return signature_; }

 protected:
  virtual void on_inputs(const Tensors& /*inputs*/) {}
  virtual void on_output(const Tensor& /*output*/) {}
  /// Executes one op, and must leave its results on the call's stack.
  virtual void run(const OpCall& call) { call.run(); }

  /// For an override of `run` that marks a layer output: announces it to the flow, if one is recorded.
  void anchor_layer_output(Flow::Anchor anchor, at::IntArrayRef shape) {
    if (flow_) {
      flow_->add_layer_output(std::move(anchor), shape);
    }
  }
  /// For an override of `run` that calls many ops in place of one: counts them, and the bytes that they keep for the
  /// backward pass.
  void count_inner_ops(std::int64_t ops, std::int64_t graph_bytes) {
    ops_ += ops;
    graph_bytes_ += graph_bytes;
  }

 private:
  /// The logits behind one tensor. `versions` sums both version counters, to notice if either is overwritten.
  struct Shadow {
    WeakTensor owner;
    Logits logits;
    std::int64_t versions;
  };

  [[nodiscard]] std::optional<Logits> logits_after(const OpCall& call) const;
  [[nodiscard]] std::optional<Logits> joined_logits(const OpCall& call) const;

  bool follows_logits_ = false;
  std::optional<Flow> flow_;
  std::size_t signature_ = 0;
  std::int64_t largest_bytes_ = 0;
  std::int64_t graph_bytes_ = 0;
  std::int64_t ops_ = 0;
  double flops_ = 0;
  double graph_flops_ = 0;
  Tensor untied_;
  std::vector<Shadow> shadows_;
};

/// A forward pass with other values for some parameters, such as a draw from the posterior. The values are swapped into
/// each op's arguments, so the network's own tensors never change.
class Substitution : public ForwardPass {
 public:
  /// `values` has an entry for each parameter: a tensor of its shape, or undefined to keep its value.
  Substitution(const ParameterTable& parameters, const Tensors& values);

 protected:
  /// Replaces each of the call's arguments that is a substituted parameter, or a view of one.
  void substitute(const OpCall& call) const;

 private:
  void run(const OpCall& call) override;

  const ParameterTable& parameters_;
  Tensors stand_ins_;
};

}  // namespace laplace::detail
