#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "jacobian/flow/flow.h"
#include "jacobian/forward/op_call.h"
#include "jacobian/forward/parameter_table.h"
#include "model/ops/observer.h"

namespace laplace::detail {

/// What went into the softmax or sigmoid that a tensor came out of, rearranged as that tensor was since.
struct Logits {
  Tensor values;
  bool from_softmax = false;
};

/// One observed run of the network. By itself it changes nothing; subclasses replace `run`.
class ForwardPass : public OpObserver {
 public:
  void on_op(const c10::OperatorHandle& op, torch::jit::Stack& stack) final;
  /// Gets the very tensors that the network will be called with.
  void begin(const Tensors& inputs);
  /// Gets the very tensor that it returned.
  void end(const Tensor& output);

  /// Makes flow() work. Call it before the run.
  void record_flow() { flow_.emplace(); }
  /// Null unless it was recorded.
  [[nodiscard]] const Flow* flow() const { return flow_ ? &*flow_ : nullptr; }

  /// Makes logits_of work. Call it before the run.
  void follow_logits() { follows_logits_ = true; }
  [[nodiscard]] std::optional<Logits> logits_of(const Tensor& output) const;

  /// Makes lookups in this parameter constants, which neither gradients nor substitutes reach. Call it before the run.
  void untie(Tensor table) { untied_ = std::move(table); }

  [[nodiscard]] std::int64_t ops() const { return ops_; }
  /// The arithmetic of the run's products, and of those among them that a backward pass goes through.
  [[nodiscard]] double flops() const { return flops_; }
  [[nodiscard]] double graph_flops() const { return graph_flops_; }
  /// An estimate of the most memory that the run's results held at once.
  [[nodiscard]] std::int64_t peak_bytes() const { return (3 * largest_bytes_) + graph_bytes_; }
  /// Equal for runs that call the same ops in the same order.
  [[nodiscard]] std::size_t signature() const { return signature_; }

 protected:
  virtual void on_inputs(const Tensors& /*inputs*/) {}
  virtual void on_output(const Tensor& /*output*/) {}
  virtual void run(const OpCall& call) { call.run(); }

  /// For a `run` that makes a site: tells the flow, if one is recorded.
  void anchor_site(Flow::Anchor anchor, at::IntArrayRef shape) {
    if (flow_) {
      flow_->add_site(std::move(anchor), shape);
    }
  }
  /// For a `run` that calls many ops in place of one: counts them, and what they keep for the backward pass.
  void count_inner_ops(std::int64_t ops, std::int64_t graph_bytes) {
    ops_ += ops;
    graph_bytes_ += graph_bytes;
  }

 private:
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

/// Runs the network with other values for some of its parameters, which are left as they are.
class Substitution : public ForwardPass {
 public:
  /// `values` has an entry for each parameter: undefined, or of its shape.
  Substitution(const ParameterTable& parameters, const Tensors& values);

 protected:
  void substitute(const OpCall& call) const;

 private:
  void run(const OpCall& call) override;

  const ParameterTable& parameters_;
  Tensors stand_ins_;
};

}  // namespace laplace::detail
