#include "curvature/weight_graph.h"

namespace laplace::detail {
namespace {

/// A run whose backward pass can be differentiated again, and which keeps no graph for the other parameters.
class TwiceDifferentiable : public Substitution {
 public:
  TwiceDifferentiable(const ParameterTable& parameters, const Tensors& values)
      : Substitution(parameters, values), table_(parameters) {}

 private:
  void run(const OpCall& call) override {
    substitute(call);
    call.replace_tensors([&](std::size_t /*place*/, const Tensor& tensor) {
      return tensor.requires_grad() && table_.find(tensor) ? tensor.detach() : tensor;
    });
    if (call.kind == OpKind::attention) {
      run_plain_attention(call);
    } else {
      call.run();
    }
  }

  const ParameterTable& table_;
};

}  // namespace

WeightGraph::WeightGraph(const Runner& runner, const Selection& selection, const Tensors& inputs) {
  const auto& parameters = runner.parameters();
  const auto dtype = runner.options().dtype();
  for (const auto& parameter_block : selection.parameter_blocks) {
    leaves_.push_back(
        Selection::values(parameter_block, parameters.value(parameter_block.range.parameter)).to(dtype).clone());
    edges_.push_back(edge_of(leaves_.back().requires_grad_()));
  }
  TwiceDifferentiable pass(parameters, selection.substitutes(parameters, leaves_));
  output_ = runner.form().to_terms(runner.run(pass, inputs).to(dtype));
}

Tensor WeightGraph::gradient(const Tensor& value, const Tensor& cotangent, bool differentiable) const {
  auto parts = gradients_at(edges_, edge_of(value), cotangent.to(value.scalar_type()), differentiable);
  for (std::size_t i = 0; i < parts.size(); ++i) {
    parts[i] = parts[i].defined() ? parts[i] : at::zeros_like(leaves_[i]);
  }
  return at::cat(parts);
}

/// Jᵀu is linear in u, so its derivative in u gives products with J. Forward mode would need process-wide state.
Tensor WeightGraph::times(const Tensor& vectors, bool differentiable) const {
  const auto cotangent = at::zeros_like(output_).requires_grad_();
  const auto pulled = gradient(output_, cotangent, /*differentiable=*/true);
  Tensors moves;
  for (const auto& vector : vectors.to(pulled.scalar_type()).unbind(0)) {
    const auto move = gradients_at({edge_of(cotangent)}, edge_of(pulled), vector, differentiable).front();
    moves.push_back(move.defined() ? move : at::zeros_like(output_));
  }
  return at::stack(moves).movedim(0, 3);
}

Tensor WeightGraph::transposed_times(const Tensor& cotangents) const {
  Tensors rows;
  for (const auto& cotangent : cotangents.unbind(3)) {
    rows.push_back(gradient(output_, cotangent, /*differentiable=*/false));
  }
  return at::stack(rows);
}

}  // namespace laplace::detail
