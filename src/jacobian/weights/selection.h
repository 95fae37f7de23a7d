#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "core/record.h"
#include "jacobian/block.h"
#include "jacobian/forward/parameter_table.h"
#include "jacobian/hooks/layer_hooks.h"

namespace laplace::detail {

/// A parameter block: a contiguous range of one parameter that the network uses as a unit. It is usually the whole
/// tensor, or else a part such as the query rows of a packed attention weight. A Jacobian has one Block for each.
struct ParameterBlock {
  /// How the network uses the parameter block: as a linear or convolution weight (`matrix`), a bias, or an embedding
  /// (`table`). Any other use, and any mixture of uses, is `other`.
  enum class Role : std::uint8_t { other, matrix, bias, table };

  Range range{};
  Role role = Role::other;
  std::int64_t features = 0;  ///< The layer's number of outputs, O in its Block. Meaningless for Role::other.
  bool transposed = false;    ///< A matrix that is stored as [I, O]. Blocks always see [O, I].
  bool in_last_layer = false;
  /// For a bias, the index in Selection::parameter_blocks of its layer's weight matrix, which has the same output
  /// gradients and so the same Kronecker factor for them. -1 if there is no such parameter block.
  std::int64_t layer_matrix = -1;
  /// In a subnetwork, the ascending indices of the chosen weights within `range`, on the CPU. Otherwise undefined.
  Tensor subset{};

  /// The number of chosen weights.
  [[nodiscard]] std::int64_t count() const { return subset.defined() ? subset.numel() : range.size; }
};

/// The weights θ that get a posterior, as parameter blocks in the order of named_parameters(). A fit
/// makes it from its first rows, in survey_weights, and the archive keeps it.
///
/// Blocks and posteriors see θ in *parameter block order*, where every matrix is [outputs, inputs]. The public API uses
/// *user order*, where each parameter is flattened as it is stored. They differ only within ParameterBlock::transposed
/// matrices.
struct Selection {
  std::vector<Treatment> treatments{};  ///< One for each of the network's parameters, chosen or not.
  std::vector<std::string> paths{};     ///< Each parameter's ParameterSummary::path, such as "linear" or "unused".
  std::vector<ParameterBlock> parameter_blocks{};

  /// |θ|, the number of chosen weights.
  [[nodiscard]] std::int64_t count() const;
  /// Whether single weights are chosen, rather than whole parameter blocks.
  [[nodiscard]] bool is_subnetwork() const;
  /// For each parameter block, the index of its parameter among the chosen parameters. A layer's weight and bias count
  /// as two.
  [[nodiscard]] std::vector<std::int64_t> parameter_of_blocks() const;

  /// The parameter block's chosen weights in `parameter`, as a detached vector in the order of the blocks.
  [[nodiscard]] static Tensor values(const ParameterBlock& parameter_block, const Tensor& parameter) {
    return attached_values(parameter_block, parameter.detach());
  }
  /// The vector that `values` gives, but still part of the parameter's autograd graph.
  [[nodiscard]] static Tensor attached_values(const ParameterBlock& parameter_block, const Tensor& parameter);
  /// θ in the order of the blocks, on the network's device.
  [[nodiscard]] Tensor weights(const ParameterTable& parameters, at::ScalarType dtype) const;
  /// Copies of the network's parameters with the chosen weights replaced, for Runner::run. `weights` has a vector for
  /// each parameter block, in the order of the blocks. The entry of a parameter that is not chosen is undefined.
  [[nodiscard]] Tensors substitutes(const ParameterTable& parameters, const Tensors& weights) const;
  /// A selection of the same network in which every parameter is a constant.
  [[nodiscard]] Selection with_no_weights() const {
    return {.treatments = std::vector(treatments.size(), Treatment::constant), .paths = paths};
  }

  /// A selection of only the parameter blocks at the indices `places`. A bias whose ParameterBlock::layer_matrix is
  /// left out loses it.
  [[nodiscard]] Selection part(const Shape& places) const;
  /// Reorders the last axis of `vectors` [..., |θ|] from user order to parameter block order.
  [[nodiscard]] Tensor to_block_order(const Tensor& vectors) const;
  /// Reorders the last axis of `vectors` [..., |θ|] from parameter block order to user order.
  [[nodiscard]] Tensor to_user_order(const Tensor& vectors) const;

  [[nodiscard]] Record store() const;
  /// Reads what `store` wrote. Throws invalid_file if it is malformed or does not fit `parameters`.
  static Selection read(const Record& record, const std::vector<Parameter>& parameters);
};

/// Splits `vectors` [..., |θ|] along the last axis, into one view for each parameter block.
Tensors split_by_block(const Tensor& vectors, const Selection& selection);
/// The number of weights in each parameter block.
Shape block_counts(const Selection& selection);

/// Takes the last axis of `vectors` as a flattened matrix with `rows` rows, and gives its flattened transpose.
Tensor transposed_flat(const Tensor& vectors, std::int64_t rows);

}  // namespace laplace::detail
