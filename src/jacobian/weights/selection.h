#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "core/record.h"
#include "jacobian/block.h"
#include "jacobian/forward/parameter_table.h"
#include "jacobian/tap/tap.h"

namespace laplace::detail {

/// A range of a parameter that the network uses as one thing: usually all of it, or one of packed projections.
struct Piece {
  /// What all of its uses are. Anything else, and any mixture, is `other`.
  enum class Role : std::uint8_t { other, matrix, bias, table };

  Range range{};
  Role role = Role::other;
  std::int64_t features = 0;  ///< The O of its blocks, unless the role is `other`.
  bool transposed = false;    ///< A matrix that is stored as [I, O]. Blocks always see [O, I].
  bool in_last_layer = false;
  std::int64_t twin = -1;  ///< For a bias, the matrix piece that has the same cotangents, if any.
  Tensor subset{};         ///< In a subnetwork, the ascending places of its chosen weights, on the CPU.

  [[nodiscard]] std::int64_t count() const { return subset.defined() ? subset.numel() : range.size; }
};

/// The weights that get a posterior, as pieces in the order of named_parameters().
///
/// Blocks and posteriors see θ in *piece order*, which differs from the users' order only within transposed matrices.
struct Selection {
  std::vector<Treatment> treatments{};  ///< For each of the network's parameters.
  std::vector<std::string> paths{};     ///< For each, as ParameterSummary::path.
  std::vector<Piece> pieces{};

  [[nodiscard]] std::int64_t count() const;
  /// Whether single weights are chosen, rather than whole pieces.
  [[nodiscard]] bool is_subnetwork() const;
  /// For each piece, the number of its parameter among the chosen ones.
  [[nodiscard]] std::vector<std::int64_t> layer_of_pieces() const;

  /// The piece's chosen weights, in piece order. `attached_values` keeps the parameter's graph.
  [[nodiscard]] static Tensor values(const Piece& piece, const Tensor& parameter) {
    return attached_values(piece, parameter.detach());
  }
  [[nodiscard]] static Tensor attached_values(const Piece& piece, const Tensor& parameter);
  /// θ in piece order, on the network's device.
  [[nodiscard]] Tensor weights(const ParameterTable& parameters, at::ScalarType dtype) const;
  /// For each parameter, its value with each piece's `weights`, in piece order, put in; undefined if it is not chosen.
  [[nodiscard]] Tensors substitutes(const ParameterTable& parameters, const Tensors& weights) const;
  /// A selection of the same network in which every parameter is a constant.
  [[nodiscard]] Selection with_no_weights() const {
    return {.treatments = std::vector(treatments.size(), Treatment::constant), .paths = paths};
  }

  /// These pieces alone, as a selection of their own.
  [[nodiscard]] Selection part(const Shape& places) const;
  /// Both reorder the last axis.
  [[nodiscard]] Tensor to_piece_order(const Tensor& vectors) const;
  [[nodiscard]] Tensor to_user_order(const Tensor& vectors) const;

  [[nodiscard]] Record store() const;
  /// Throws invalid_file.
  static Selection read(const Record& record, const std::vector<Parameter>& parameters);
};

/// The last axis of `vectors`, cut into the selection's pieces.
Tensors split_by_piece(const Tensor& vectors, const Selection& selection);
/// The number of weights in each piece.
Shape piece_counts(const Selection& selection);

/// Reorders the last axis from a matrix with this many rows to its transpose.
Tensor transposed_flat(const Tensor& vectors, std::int64_t rows);

}  // namespace laplace::detail
