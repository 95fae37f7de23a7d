#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <vector>

#include "jacobian/forward/convolution.h"
#include "jacobian/forward/op_call.h"
#include "jacobian/forward/parameter_table.h"

namespace laplace::detail {

/// How a parameter's gradient follows from the cotangent of an op's result.
enum class Rule : std::uint8_t { linear, convolution, bias, embedding, elementwise };

/// One use of a range of a parameter by one op.
struct Use {
  Rule rule = Rule::elementwise;
  Range range{};
  std::size_t argument = 0;  ///< Its place among the op's arguments.
  std::size_t site = 0;      ///< The result whose cotangent it needs.
  /// The layer's input, an embedding's indices, or what an elementwise parameter is multiplied by, if anything.
  Tensor input{};
  /// Counted from the end, in the result and in the input alike. An elementwise use has none.
  std::int64_t feature_axis = -1;
  std::int64_t features = 0;  ///< The size of that axis in the result.
  bool transposed = false;    ///< A linear weight that is stored as [inputs, outputs].
  Convolution convolution{};
  std::int64_t padding_index = -1;  ///< The row of an embedding that gets no gradient.
  Shape broadcast{};                ///< An elementwise parameter's shape, aligned with the result's last axes.
  double scale = 1;
  /// For the gain of a norm with fixed statistics, which multiplies (input − centre) / spread. One for each channel.
  Tensor centre{};
  Tensor spread{};
  bool is_recurrent = false;  ///< A step of a recurrent layer, whose weights get no Kronecker factors.
  bool is_repeated = false;   ///< A lookup for the whole batch, which a later use repeats for each example.

  /// Whether the gradient is a sum over positions of one outer product.
  [[nodiscard]] bool is_matrix() const {
    return rule == Rule::linear || (rule == Rule::convolution && convolution.groups == 1 && !convolution.transposed);
  }
};

/// The uses that a rule covers in this call, among the parameters that are `wanted`.
std::vector<Use> match_rules(const OpCall& call, const ParameterTable& parameters,
                             const std::function<bool(std::size_t)>& wanted);

/// The use that makes `tensor` out of a parameter by broadcasting alone.
std::optional<Use> broadcast_use(const Tensor& tensor, const ParameterTable& parameters);

}  // namespace laplace::detail
