#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <unordered_map>
#include <vector>

#include "jacobian/forward/convolution.h"
#include "jacobian/forward/op_call.h"
#include "jacobian/forward/parameter_table.h"
#include "jacobian/tap/autograd.h"

namespace laplace::detail {

/// The differentiable ops of a run, kept so that all cotangents can be pulled back in one sweep.
///
/// Autograd takes one cotangent at a time, which in a small network costs more than the arithmetic. The tape knows only
/// the commonest ops, each of which keeps examples apart on axis 0. With any other on the way, autograd does it all.
class Tape {
 public:
  struct Step {
    enum class Kind : std::uint8_t { unknown, source, sum, pointwise, linear, convolution, max_pool };

    Kind kind = Kind::unknown;
    std::vector<std::size_t> inputs{};  ///< Earlier steps. A sum of one input is also any change of shape.
    Shape shape{};
    at::ScalarType dtype{};
    std::optional<std::size_t> site{};
    Tensor operand{};  ///< A weight, as [outputs, inputs] if it is a matrix; or the places of the maxima.
    Convolution convolution{};
    Edge before{};  ///< Autograd gives a pointwise op's derivative, from these two.
    Edge after{};
  };

  /// Reads the op's arguments. If it is a pooling, also runs it, and says so.
  bool begin(const OpCall& call, const ParameterTable& parameters);
  /// Reads the result of the same op, which may be a site.
  void end(const OpCall& call, std::optional<std::size_t> site);

  /// The step that made the tensor, if the tape knows it and all before it: a sweep can start there.
  [[nodiscard]] std::optional<std::size_t> step_of(const Tensor& tensor) const;
  /// For `cotangents` [B, K, one example of the output], the gradients at each site in the same form.
  [[nodiscard]] Tensors sweep(std::size_t start, const Tensor& cotangents, std::size_t sites) const;

 private:
  struct Value {
    WeakTensor owner;
    std::int64_t version;
    std::size_t step;
  };

  void classify(const OpCall& call, const Tensor& input, std::size_t place);
  [[nodiscard]] bool fits_result(const Tensor& result) const;

  std::vector<Step> steps_;
  std::unordered_map<const c10::TensorImpl*, Value> values_;
  Step current_;
  bool same_shape_ = false;  // the current op must keep its inputs' shape
};

}  // namespace laplace::detail
