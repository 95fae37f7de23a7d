#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "jacobian/forward/forward_pass.h"
#include "jacobian/tap/autograd.h"
#include "jacobian/tap/rules.h"
#include "jacobian/tap/tape.h"

namespace laplace::detail {

/// What a Tap does about a parameter.
enum class Treatment : std::uint8_t {
  constant,  ///< It is not chosen, and no graph is kept for its sake.
  factored,  ///< Rules cover the uses that they can, and autograd the rest.
  dense,     ///< Autograd covers every use, those that bypass the dispatcher too.
};

/// The result of an op that uses chosen parameters.
struct Site {
  Edge edge;
  Shape shape;
  Tensor mask{};  ///< Options::mask_input of the run that made it, as bool.
};

/// Runs the network so that cotangents can be pulled back to each use of a chosen parameter, and no further.
class Tap : public ForwardPass {
 public:
  struct Options {
    bool differentiable =
        false;  ///< The saved inputs stay in the graph, and ops without second derivatives are avoided.
    bool stock_kernels = false;    ///< LibTorch runs every layer, so that rounding is as in plain autograd.
    bool bridges_cuts = false;     ///< Gradients pass through detach, no_grad and rounding, as if those were not there.
    std::int64_t mask_input = -1;  ///< The input that is 0 at padding, if sites are to keep it.
  };

  Tap(const ParameterTable& parameters, const std::vector<Treatment>& treatments, Options options);

  /// The first op that stopped a gradient on its way to a chosen parameter, such as "detach"; empty if none did.
  [[nodiscard]] const std::string& cut() const { return cut_; }
  [[nodiscard]] const std::vector<Site>& sites() const { return sites_; }
  [[nodiscard]] const std::vector<Use>& uses() const { return uses_; }
  /// Null if none was kept.
  [[nodiscard]] const Tape* tape() const { return keeps_tape_ ? &tape_ : nullptr; }
  /// For each parameter, the leaf that stood in for it where no rule applied; undefined if there was no such use.
  [[nodiscard]] const Tensors& leaves() const { return leaves_; }

  /// The latest linear or convolution layer, if nothing has overwritten its result.
  struct FinalLayer {
    Tensor output;  ///< With its features on the last axis.
    std::span<const Use> uses;
  };
  [[nodiscard]] std::optional<FinalLayer> final_layer() const;

 private:
  /// The latest linear or convolution layer.
  struct Layer {
    Tensor output{};
    std::int64_t version = 0;
    std::int64_t feature_axis = -1;
    std::size_t first_use = 0;
    std::size_t end_use = 0;
    std::optional<std::size_t> unread_site{};  ///< Its site, until an op reads the output.
  };

  /// The result of an embedding.
  struct Lookup {
    Tensor output;
    std::int64_t version;
    std::size_t use;
  };

  void on_inputs(const Tensors& inputs) override;
  void run(const OpCall& call) override;
  /// Notes an op that cuts a gradient. With Options::bridges_cuts, also runs it so that it does not, and says so.
  bool run_cut(const OpCall& call);
  void run_untaped(const OpCall& call);
  void run_on_parameters(const OpCall& call);
  bool run_as_view(const OpCall& call);
  bool run_recurrent(const OpCall& call);
  void repeat_shared_lookups(const OpCall& call);
  /// What an op gets in place of `tensor`, for a use that no rule covers.
  [[nodiscard]] Tensor uncovered(const Tensor& tensor);

  void protect_saved_inputs(const OpCall& call);
  [[nodiscard]] bool adds_layer_bias(const OpCall& call, const std::vector<Use>& uses) const;
  [[nodiscard]] Tensor stand_in(const Tensor& tensor, std::size_t parameter);
  /// Makes `result` a site, and returns the tensor that takes its place.
  Tensor add_site(Tensor result, bool in_place, Flow::Anchor anchor = {});

  const ParameterTable& parameters_;
  const std::vector<Treatment>& treatments_;
  Options options_;
  std::string cut_;
  Tensor mask_;
  std::vector<Site> sites_;
  std::vector<Use> uses_;
  Tensors leaves_;
  std::int64_t examples_ = 1;
  std::vector<Lookup> lookups_;
  Layer layer_;
  bool keeps_tape_;
  Tape tape_;
};

}  // namespace laplace::detail
