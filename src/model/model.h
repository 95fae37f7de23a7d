#pragma once

#include <ATen/core/Tensor.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/record.h"

namespace laplace::detail {

using Tensors = std::vector<at::Tensor>;

struct Parameter {
  std::string name;
  at::Tensor value;  ///< The very tensor that the forward pass uses.
  bool trainable = false;
  std::vector<std::string> aliases{};  ///< The later names of a tied parameter.
};

/// What a network records about one input. Either part may be unknown.
struct InputSpec {
  std::string name;
  std::optional<at::ScalarType> dtype{};
  std::optional<std::vector<std::int64_t>> shape{};  ///< Of one example; -1 marks an axis that may vary.
  bool optional = false;   ///< forward also takes an undefined tensor for it, or none if no later input is given.
  bool is_traced = false;  ///< The network is a trace, which may hold for one size of this input alone.
  std::optional<std::vector<std::int64_t>> traced_shape{};  ///< Of one example of that trace, if it kept any.
};

/// The batch sizes that forward accepts.
struct BatchLimits {
  std::int64_t least = 1;
  std::int64_t most = INT64_MAX;
};

/// A network that can be run: a live module or a Program.
class Model {
 public:
  Model() = default;
  Model(const Model&) = delete;
  Model& operator=(const Model&) = delete;
  virtual ~Model() = default;

  /// In the order of named_parameters(); a tied parameter appears once, under its first name.
  [[nodiscard]] virtual std::vector<Parameter> parameters() const = 0;
  /// The named tensors that are not parameters, such as running statistics.
  [[nodiscard]] virtual std::vector<Parameter> buffers() const = 0;
  /// Empty if even the number of inputs is unknown.
  [[nodiscard]] virtual std::vector<InputSpec> inputs() const = 0;
  [[nodiscard]] virtual BatchLimits batch_limits() const = 0;
  /// What reading the network from its file found that a fit should warn of.
  [[nodiscard]] virtual std::vector<std::string> warnings() const { return {}; }

  /// Whether forward is known to keep no state, so that the library may run it on several threads unasked.
  [[nodiscard]] virtual bool is_stateless() const = 0;

  /// Keeps the network in evaluation mode until the last such token, from any thread, is gone.
  [[nodiscard]] virtual std::shared_ptr<void> evaluation_mode() const = 0;
  /// Every op goes through the dispatcher, so autograd and an OpObserver see it. May overwrite its inputs.
  [[nodiscard]] virtual at::Tensor forward(const Tensors& inputs) const = 0;
  virtual void to(at::Device device) = 0;

  /// The network as an archive holds it, sharing the parameters' memory. A network that is not itself a stored program
  /// is replayed against what would be stored, on `examples` repeated to several batch sizes up to `largest_batch`.
  /// Throws unsupported_network, naming the op and its layer, or the difference. Call it in evaluation mode.
  [[nodiscard]] virtual Record store(const Tensors& examples, std::int64_t largest_batch) const = 0;
};

}  // namespace laplace::detail
