#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <vector>

#include "jacobian/forward/convolution.h"
#include "jacobian/forward/op_call.h"
#include "jacobian/forward/parameter_table.h"

/// Recognises the ops for which a parameter's per-example gradient follows from the op's input and the gradient at its
/// result. LayerHooks matches each op that reads a parameter, and assembly.h later applies the formulas.
namespace laplace::detail {

/// How a parameter's gradient follows from the op's input a and the gradient g at its result. Each sums over positions.
///
///   linear       g aᵀ
///   convolution  g aᵀ with the input's patches as a, for each group
///   bias         g
///   embedding    g, added to the row that was looked up
///   elementwise  g times what the parameter multiplies, if anything, as for a norm's gain and shift
enum class Rule : std::uint8_t { linear, convolution, bias, embedding, elementwise };

/// One application of a parameter, or of a range of it, by one op: all that its Rule needs except the gradient g.
struct Use {
  Rule rule = Rule::elementwise;
  Range range{};
  std::size_t argument = 0;      ///< The parameter's index among the op's arguments.
  std::size_t layer_output = 0;  ///< Index in LayerHooks::layer_outputs of the result at which g is taken.
  /// The layer's input, an embedding's indices, or what an elementwise parameter is multiplied by, if anything.
  Tensor input{};
  /// The axis of features or channels in both the result and the input, counted from the end (-1 is the last). It has
  /// no meaning for an elementwise use.
  std::int64_t feature_axis = -1;
  std::int64_t features = 0;  ///< Size of `feature_axis` in the result: the layer's number of outputs.
  bool transposed = false;    ///< A linear weight that is stored as [inputs, outputs].
  Convolution convolution{};
  std::int64_t padding_index = -1;  ///< The row of an embedding that gets no gradient; -1 for none.
  Shape broadcast{};                ///< An elementwise parameter's shape, aligned with the result's last axes.
  double scale = 1;                 ///< The constant that an add or a subtract multiplies the parameter by: ±alpha.
  /// For the gain of a norm with running statistics, which multiplies (input − centre) / spread: each channel's running
  /// mean. Undefined for other uses.
  Tensor centre{};
  Tensor spread{};            ///< Each channel's √(running variance + eps), if `centre` is defined.
  bool is_recurrent = false;  ///< The use is in a recurrent layer, whose weights get no Kronecker factors.

  /// Whether the gradient is a sum over positions of one outer product.
  [[nodiscard]] bool is_matrix() const {
    return rule == Rule::linear || (rule == Rule::convolution && convolution.groups == 1 && !convolution.transposed);
  }
};

/// The uses of parameters in `call` that a Rule covers, for those parameter indices that `wanted` accepts. Call it
/// before the op runs. The caller fills in Use::layer_output.
std::vector<Use> match_rules(const OpCall& call, const ParameterTable& parameters,
                             const std::function<bool(std::size_t)>& wanted);

/// An elementwise Use for `tensor`, if it is a contiguous range of a parameter or an expanded view of one.
std::optional<Use> broadcast_use(const Tensor& tensor, const ParameterTable& parameters);

}  // namespace laplace::detail
