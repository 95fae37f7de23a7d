#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <unordered_map>
#include <vector>

#include "jacobian/forward/forward_pass.h"

namespace laplace::detail {

/// How a network ends.
struct Ending {
  /// Of the last linear or convolution layer that leads to the output; empty if there is none. A weight that is
  /// computed, as under weight normalisation, stands for the parameters that it comes from.
  std::vector<std::size_t> parameters{};
  Shape channels_first_shape{};            ///< That layer's result, if it is a convolution.
  std::optional<Logits> logits{};          ///< If a softmax or a sigmoid made the output.
  bool has_squash = false;                 ///< If one lies anywhere between the last layer and the output.
  std::vector<std::size_t> first_layer{};  ///< The parameters of the first linear or convolution layer to run.
  std::vector<std::size_t> tables{};       ///< The parameters that the network uses as embeddings, anywhere.
};

/// Follows the flow of values through one run, to find the Ending.
class EndingFinder : public ForwardPass {
 public:
  explicit EndingFinder(const ParameterTable& parameters) : parameters_(parameters) { follow_logits(); }

  [[nodiscard]] const Ending& ending() const { return ending_; }

 private:
  struct Origin {
    bool from_input = false;
    std::int64_t layer = -1;  ///< The latest layer among its ancestors.
    bool is_layer_result = false;
    bool is_squashed = false;               ///< A softmax or a sigmoid has had a part in it since that layer.
    std::vector<std::size_t> parameters{};  ///< Those that it is computed from, unless the input has a part in it.
  };

  void on_inputs(const Tensors& inputs) override;
  void on_output(const Tensor& output) override;
  void run(const OpCall& call) override;
  [[nodiscard]] Origin origin_of(const Tensor& tensor) const;

  const ParameterTable& parameters_;
  std::unordered_map<const void*, Origin> origins_;  // by storage, which views share
  std::vector<Ending> layers_;
  Ending ending_;
};

}  // namespace laplace::detail
