#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "jacobian/forward/forward_pass.h"
#include "jacobian/hooks/autograd.h"
#include "jacobian/hooks/rules.h"
#include "jacobian/hooks/tape.h"

namespace laplace::detail {

/// How LayerHooks gets a parameter's gradients.
enum class Treatment : std::uint8_t {
  constant,  ///< The parameter is not chosen: it gets no gradient, and no graph is kept for its sake.
  factored,  ///< By a Rule for each use that has one, and by plain autograd for the other uses.
  dense,     ///< By plain autograd for every use, including those in custom autograd functions.
};

/// A layer output at which backward passes collect a gradient: the result of an op that uses chosen parameters.
struct LayerOutput {
  Edge edge;
  Shape shape;
  Tensor mask{};  ///< False at padding tokens, in the shape of the input LayerHooks::Options::mask_input; or undefined.
};

/// Does the job of PyTorch's forward and backward hooks, which C++ modules lack, for one forward pass.
///
/// It watches each op for chosen parameters. Where a Rule applies, it saves the layer's input in a Use, runs the op on
/// the detached parameter, and marks the result as a LayerOutput. Linearization then takes gradients at the layer
/// outputs alone, so autograd computes no weight gradient and keeps no graph below the first layer output. For a use
/// that no rule covers, an autograd leaf stands in for the parameter.
class LayerHooks : public ForwardPass {
 public:
  struct Options {
    /// Makes the Jacobian itself differentiable: saved inputs keep their graph, and ops without second derivatives are
    /// avoided.
    bool differentiable = false;
    bool stock_kernels = false;    ///< Layers skip run_fast_convolution, so that they round as in plain autograd.
    bool bridges_cuts = false;     ///< Gradients pass through detach, no_grad and rounding, as if those were not there.
    std::int64_t mask_input = -1;  ///< Index of the network's input that is 0 at padding, for LayerOutput::mask; or -1.
  };

  /// `treatments` has an entry for each parameter. Both it and `parameters` must outlive the hooks.
  LayerHooks(const ParameterTable& parameters, const std::vector<Treatment>& treatments, Options options);

  /// The first op that stopped a gradient on its way to a chosen parameter, such as "detach"; empty if none did.
  [[nodiscard]] const std::string& cut() const { return cut_; }
  [[nodiscard]] const std::vector<LayerOutput>& layer_outputs() const { return layer_outputs_; }
  [[nodiscard]] const std::vector<Use>& uses() const { return uses_; }
  /// The pass's Tape. Null off the CPU, with `differentiable` or `bridges_cuts`, and where a layer output is no op's
  /// result.
  [[nodiscard]] const Tape* tape() const { return keeps_tape_ ? &tape_ : nullptr; }
  /// For each parameter, the leaf that stood in for it where no rule applied; undefined if there was no such use.
  [[nodiscard]] const Tensors& leaves() const { return leaves_; }

  /// A layer's output, and the uses of its chosen weight and bias.
  struct FinalLayer {
    Tensor output;  ///< The layer's result, with its features moved to the last axis.
    std::span<const Use> uses;
  };
  /// The last linear or convolution layer with chosen parameters to run, if nothing has overwritten its output.
  [[nodiscard]] std::optional<FinalLayer> final_layer() const;

 private:
  /// The latest linear or convolution layer with chosen parameters. Its uses are [first_use, end_use) of `uses_`.
  struct Layer {
    Tensor output{};
    std::int64_t version = 0;
    std::int64_t feature_axis = -1;
    std::size_t first_use = 0;
    std::size_t end_use = 0;
    std::optional<std::size_t>
        unread_layer_output{};  ///< The layer's layer output, until an op may have read its output.
  };

  /// The result of an embedding, kept for repeat_shared_lookups.
  struct Lookup {
    Tensor output;
    std::int64_t version;
    std::size_t use;
  };

  void on_inputs(const Tensors& inputs) override;
  void run(const OpCall& call) override;
  /// Records in `cut_` an op that stops a gradient. With Options::bridges_cuts, runs such an op so that the gradient
  /// passes. Returns whether it ran the op.
  bool run_cut(const OpCall& call);
  void run_untaped(const OpCall& call);
  void run_on_parameters(const OpCall& call);
  bool run_as_view(const OpCall& call);
  bool run_recurrent(const OpCall& call);
  void repeat_shared_lookups(const OpCall& call);
  /// What an op gets in place of `tensor`, for a use that no rule covers.
  [[nodiscard]] Tensor uncovered(const Tensor& tensor);

  /// Copies each Use::input that `call` is about to overwrite.
  void protect_saved_inputs(const OpCall& call);
  /// Whether `call` adds a bias to the output of the latest linear layer, as in `x.matmul(w) + b`.
  [[nodiscard]] bool adds_layer_bias(const OpCall& call, const std::vector<Use>& uses) const;
  /// A differentiable substitute for `tensor`, a view of `parameter`: a new layer output if the view broadcasts a
  /// factored parameter, and otherwise a matching view of the parameter's leaf.
  [[nodiscard]] Tensor stand_in(const Tensor& tensor, std::size_t parameter);
  /// Makes `result` a layer output, and returns the tensor that takes its place.
  Tensor add_layer_output(Tensor result, bool in_place, Flow::Anchor anchor = {});

  const ParameterTable& parameters_;
  const std::vector<Treatment>& treatments_;
  Options options_;
  std::string cut_;
  Tensor mask_;
  std::vector<LayerOutput> layer_outputs_;
  std::vector<Use> uses_;
  Tensors leaves_;
  std::int64_t examples_ = 1;
  std::vector<Lookup> lookups_;
  Layer layer_;
  bool keeps_tape_;
  Tape tape_;
};

}  // namespace laplace::detail
