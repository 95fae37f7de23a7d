#pragma once

#include <cstdint>
#include <vector>

#include "jacobian/block.h"
#include "jacobian/flow/layout.h"
#include "jacobian/weights/selection.h"

/// From the gradients at a Tap's sites to the blocks of a Jacobian.
namespace laplace::detail {

/// Where one batch's examples are at a site, and how many of them are not padding.
struct Rows {
  Layout layout;
  std::int64_t count;

  [[nodiscard]] Tensor of(const Tensor& tensor) const { return layout.split(tensor).slice(0, 0, count); }
};

/// The gradients at a site, one for each column, as [R, K, the site's shape for one example].
Tensor stack_columns(const Tensors& gradients, const Rows& rows, at::ScalarType dtype);

/// The a of a matrix use, whose site has this shape: [R, T, I].
Tensor layer_inputs(const Use& use, at::IntArrayRef site_shape, const Rows& rows, at::ScalarType dtype);

/// Which positions of a matrix use are not padding, as bool [R, T]. Undefined if the site has no mask, or no axes of
/// the mask's shape.
Tensor unpadded_positions(const Use& use, const Site& site, const Rows& rows);

/// One use's share of the Jacobian.
struct Share {
  Range range;
  Block block;
  bool transposed = false;  ///< The block is the transpose of how the range is stored.
};

/// `g` is what stack_columns gave for the use's site.
Share share_of(const Use& use, const Tensor& g, const Site& site, const Rows& rows);

/// The block with a row for each position of each of its rows.
Block by_position(const Block& block);

/// The sum of the shares that fall in the piece: factored if they all have the piece's role, else plain gradients.
Block block_of(const Piece& piece, const std::vector<Share>& shares);

/// The role that a use has by itself.
Piece::Role role_of(const Use& use);

}  // namespace laplace::detail
