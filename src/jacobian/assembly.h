#pragma once

#include <cstdint>
#include <vector>

#include "jacobian/block.h"
#include "jacobian/flow/layout.h"
#include "jacobian/weights/selection.h"

/// Builds the blocks of a Jacobian from what a backward pass leaves: the gradients at the layer outputs that a
/// LayerHooks marked. Each use of a parameter gives a Contribution, and the contributions of one parameter block add up
/// to its Block.
///
/// Shapes are as in block.h: R rows, K cotangents, T positions, and a layer with I inputs and O outputs.
namespace laplace::detail {

/// Says how to take the real examples of a batch out of a tensor that is shaped like one layer output.
struct Rows {
  Layout layout;
  std::int64_t count;  ///< Number of real examples. Any later ones are copies that pad the batch.

  /// `tensor` as [count, its shape for one example].
  [[nodiscard]] Tensor of(const Tensor& tensor) const { return layout.split(tensor).slice(0, 0, count); }
};

/// Stacks the `gradients` that K backward passes left at one layer output, as [R, K, the layer output's shape for one
/// example].
Tensor stack_columns(const Tensors& gradients, const Rows& rows, at::ScalarType dtype);

/// The inputs that a linear or convolution layer multiplied by its weight, as [R, T, I]: the factor Block::a. A
/// convolution's are its patches. `layer_output_shape` is the shape of the layer's output.
Tensor layer_inputs(const Use& use, at::IntArrayRef layer_output_shape, const Rows& rows, at::ScalarType dtype);

/// Which positions of a linear or convolution layer hold real tokens and not padding, as bool [R, T]. Undefined if the
/// layer output has no mask, or if the mask cannot be matched to the layer output's axes.
Tensor unpadded_positions(const Use& use, const LayerOutput& layer_output, const Rows& rows);

/// What one use of a parameter contributes to the Jacobian.
struct Contribution {
  Range range;  ///< The weights that the block's gradients belong to.
  Block block;
  bool transposed = false;  ///< The parameter stores this matrix as [I, O], while the block is [O, I].
};

/// The contribution of `use`, from the gradients `g` that stack_columns gave for its layer output. The block refers to
/// `use` and to the shape in `layer_output`, so both must outlive it.
Contribution contribution_of(const Use& use, const Tensor& g, const LayerOutput& layer_output, const Rows& rows);

/// Makes each position a row of its own: g [R, K, T, O] becomes [R · T, K, 1, O], and `a` likewise. This gives each
/// output vector its own gradient where output vector t depends on position t alone.
Block by_position(const Block& block);

/// Adds up those `contributions` of the parameter block's parameter that overlap the parameter block. The sum stays
/// factored if the parameter block is chosen whole and the contributions have one form that suits it. Otherwise the
/// gradients are multiplied out.
Block block_of(const ParameterBlock& parameter_block, const std::vector<Contribution>& contributions);

/// The role that a parameter block would have if `use` were its only use.
ParameterBlock::Role role_of(const Use& use);

}  // namespace laplace::detail
