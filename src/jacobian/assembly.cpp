#include "jacobian/assembly.h"

#include <ATen/ops/constant_pad_nd.h>

#include <algorithm>

#include "linalg/linalg.h"

namespace laplace::detail {
namespace {

/// [leading axes, positions, features].
Tensor features_last(const Tensor& x, std::int64_t leading, std::int64_t feature_axis) {
  auto shape = x.sizes().slice(0, leading).vec();
  shape.insert(shape.end(), {-1, x.size(feature_axis)});
  return x.movedim(feature_axis, -1).reshape(shape);
}

/// A grouped convolution's gradient has one outer product for each group. A transposed one swaps the factors' parts:
/// the patches are those of the cotangent.
Tensor convolution_gradients(const Use& use, const Tensor& g, at::IntArrayRef layer_output_shape, const Rows& rows) {
  const auto groups = use.convolution.groups;
  const auto axis = use.feature_axis;
  const auto examples = g.size(0);
  const auto columns = g.size(1);
  auto spread = g;
  Tensor shared;
  if (use.convolution.transposed) {
    spread =
        patches(g.flatten(0, 2), use.convolution, use.input.sizes().slice(2)).unflatten(0, {examples, columns, -1});
    shared = features_last(rows.of(use.input).to(g.scalar_type()), 1, axis);
  } else {
    shared = layer_inputs(use, layer_output_shape, rows, g.scalar_type());
  }
  const auto positions = shared.size(1);
  const auto left = features_last(spread, 2, axis).unflatten(3, {groups, -1}).permute({0, 3, 1, 4, 2});
  const auto right = shared.unflatten(2, {groups, -1}).transpose(1, 2).flatten(0, 1);
  const auto products = linalg::matmul(left.reshape({examples * groups, -1, positions}), right)
                            .reshape({examples, groups, columns, -1, right.size(2)})
                            .transpose(1, 2);
  return (use.convolution.transposed ? products.mT() : products).flatten(2);
}

Tensor elementwise_gradients(const Use& use, const Tensor& g, at::IntArrayRef layer_output_shape, const Rows& rows) {
  Shape shape{g.size(0), g.size(1)};
  shape.resize(g.dim() - use.broadcast.size(), 1);
  shape.insert(shape.end(), use.broadcast.begin(), use.broadcast.end());
  const auto summed = [&](const Tensor& values) {
    return values.sum_to_size(shape).reshape({g.size(0), g.size(1), -1});
  };
  const auto sums =
      summed(use.input.defined() ? g * rows.of(use.input.to(g.options()).expand(layer_output_shape)).unsqueeze(1) : g);
  if (use.centre.defined()) {
    return (sums - summed(g) * use.centre) / use.spread;
  }
  return use.scale == 1 ? sums : sums * use.scale;
}

bool has_role(const Contribution& contribution, const ParameterBlock& parameter_block) {
  const auto& block = contribution.block;
  const auto form = parameter_block.role == ParameterBlock::Role::matrix  ? Block::Form::outer
                    : parameter_block.role == ParameterBlock::Role::table ? Block::Form::lookup
                                                                          : Block::Form::summed;
  return parameter_block.role != ParameterBlock::Role::other && contribution.range == parameter_block.range &&
         block.form == form && !block.layer_outputs.empty() && block.g.size(3) == parameter_block.features &&
         contribution.transposed == parameter_block.transposed;
}

/// A weight that is used several times has more positions.
Block concatenate(const std::vector<const Contribution*>& contributions) {
  if (contributions.size() == 1) {
    return contributions.front()->block;
  }
  Block result{.form = contributions.front()->block.form, .size = contributions.front()->block.size};
  Tensors cotangents;
  std::vector<std::function<Tensor()>> inputs;
  for (const auto* contribution : contributions) {
    cotangents.push_back(contribution->block.g);
    inputs.push_back(contribution->block.a);
    result.layer_outputs.push_back(contribution->block.layer_outputs.front());
  }
  result.g = at::cat(cotangents, 2);
  if (std::ranges::any_of(contributions,
                          [](const Contribution* contribution) { return contribution->block.unpadded.defined(); })) {
    Tensors masks;
    for (const auto* contribution : contributions) {
      const auto& block = contribution->block;
      masks.push_back(block.unpadded.defined()
                          ? block.unpadded
                          : at::ones({block.g.size(0), block.positions()}, block.g.options().dtype(at::kBool)));
    }
    result.unpadded = at::cat(masks, 1);
  }
  if (result.form != Block::Form::summed) {
    result.a = [inputs] {
      Tensors parts;
      for (const auto& input : inputs) {
        parts.push_back(input());
      }
      return at::cat(parts, 1);
    };
  }
  return result;
}

/// The parameter block's chosen weights, as places in the block of a contribution that has its range.
Tensor places_in(const Contribution& contribution, const ParameterBlock& parameter_block) {
  const auto features = contribution.block.g.size(3);
  const auto subset = linalg::upload(parameter_block.subset, contribution.block.g.device());
  return contribution.transposed
             ? subset.remainder(features) * (contribution.block.size / features) + subset.div(features, "floor")
             : subset;
}

/// The contribution's gradients for the parameter block's chosen weights, in the order in which they are stored.
Tensor stored_gradients(const Contribution& contribution, const ParameterBlock& parameter_block) {
  const auto& block = contribution.block;
  const auto features = block.g.size(3);
  if (parameter_block.subset.defined() && contribution.range == parameter_block.range) {
    return gather(block, places_in(contribution, parameter_block));
  }
  auto values = contribution.transposed ? transposed_flat(to_dense(block), features) : to_dense(block);
  if (contribution.range != parameter_block.range) {  // a negative margin cuts
    const auto before = contribution.range.offset - parameter_block.range.offset;
    values = at::constant_pad_nd(values, {before, parameter_block.range.size - before - contribution.range.size});
  }
  return parameter_block.subset.defined()
             ? values.index_select(2, linalg::upload(parameter_block.subset, values.device()))
             : values;
}

}  // namespace

Tensor stack_columns(const Tensors& gradients, const Rows& rows, at::ScalarType dtype) {
  Tensors columns;
  for (const auto& gradient : gradients) {
    const auto dense = gradient.is_sparse() ? gradient.to_dense() : gradient;
    columns.push_back(rows.of(dense.is_complex() ? real_view(dense.resolve_conj()) : dense).unsqueeze(1));
  }
  return join(columns, 1).to(dtype);
}

Tensor layer_inputs(const Use& use, at::IntArrayRef layer_output_shape, const Rows& rows, at::ScalarType dtype) {
  const auto input = use.input.to(dtype);
  const auto seen =
      use.rule == Rule::convolution ? patches(input, use.convolution, layer_output_shape.slice(2)) : input;
  return features_last(rows.of(seen), 1, use.feature_axis);
}

Tensor unpadded_positions(const Use& use, const LayerOutput& layer_output, const Rows& rows) {
  if (!layer_output.mask.defined() || !use.is_matrix()) {
    return {};
  }
  auto shape = layer_output.shape;
  shape[rows.layout.axis] /= rows.layout.examples;
  shape.erase(shape.end() + use.feature_axis);
  shape = squeezed(shape);
  auto mask = layer_output.mask.slice(0, 0, rows.count).reshape({rows.count, -1});
  const auto own = squeezed(layer_output.mask.sizes().slice(1));
  const auto length = mask.size(1);
  if (shape == own || shape == Shape{length}) {
    return mask;
  }
  if (own.size() != 1 || shape.empty()) {
    return {};
  }
  if (shape.size() == 1 && shape[0] < length) {
    // Strided or cropped tokens: a position is sure to be real if all the tokens that it may come from are.
    const auto stride = length / shape[0];
    return mask.unfold(1, length - ((shape[0] - 1) * stride), stride).all(2);
  }
  // Heads, pairs of tokens, or tokens after a prefix: the mask's axis is a guess, which contribution_of holds against
  // g.
  Shape sizes{rows.count};
  sizes.insert(sizes.end(), shape.begin(), shape.end());
  auto unpadded = at::ones(sizes, mask.options());
  for (std::int64_t axis = 1; axis < std::ssize(sizes); ++axis) {
    const auto prefix = at::ones({rows.count, sizes[axis] % length}, mask.options());
    unpadded.movedim(axis, -1).movedim(0, -2).logical_and_(
        at::cat({prefix, mask.repeat({1, sizes[axis] / length})}, 1));
  }
  return unpadded.flatten(1);
}

ParameterBlock::Role role_of(const Use& use) {
  if (use.is_recurrent) {
    return ParameterBlock::Role::other;
  }
  if (use.is_matrix()) {
    return ParameterBlock::Role::matrix;
  }
  if (use.rule == Rule::embedding) {
    return ParameterBlock::Role::table;
  }
  return use.rule == Rule::bias ? ParameterBlock::Role::bias : ParameterBlock::Role::other;
}

Contribution contribution_of(const Use& use, const Tensor& g, const LayerOutput& layer_output, const Rows& rows) {
  const at::IntArrayRef layer_output_shape = layer_output.shape;
  if (role_of(use) == ParameterBlock::Role::other && !use.is_recurrent) {
    const auto gradients = use.rule == Rule::convolution ? convolution_gradients : elementwise_gradients;
    return {.range = use.range, .block = Block::plain(gradients(use, g, layer_output_shape, rows))};
  }
  Block block{.form = Block::Form::summed,
              .size = use.range.size,
              .g = features_last(g, 2, use.feature_axis),
              .layer_outputs = {use.layer_output}};
  if (use.is_matrix()) {
    block.form = Block::Form::outer;
    block.unpadded = unpadded_positions(use, layer_output, rows);
    if (block.unpadded.defined() && block.unpadded.size(1) != layer_output.mask[0].numel()) {
      block.unpadded = block.unpadded | block.g.any(3).any(1);  // the output ignores padding
    }
    block.a = [&use, layer_output_shape, rows, dtype = g.scalar_type()] {
      return layer_inputs(use, layer_output_shape, rows, dtype);
    };
    if (use.rule == Rule::convolution && layer_output_shape[0] == rows.layout.examples) {
      block.some_of_a = [&use, layer_output_shape, rows, dtype = g.scalar_type()](const Tensor& positions) {
        const auto images = use.input.slice(0, 0, rows.count).to(dtype);
        return patches_at(images, use.convolution, layer_output_shape.slice(2), positions).mT();
      };
    }
  } else if (use.rule == Rule::embedding) {
    const auto indices = rows.of(use.input).reshape({rows.count, -1}).to(at::kLong).contiguous();
    block.form = Block::Form::lookup;
    block = block.with(
        use.padding_index < 0 ? block.g : block.g * (indices != use.padding_index).view({rows.count, 1, -1, 1}),
        indices);
  }
  return {.range = use.range, .block = std::move(block), .transposed = use.transposed};
}

Block by_position(const Block& block) {
  auto result = block;
  result.g = block.g.transpose(1, 2).flatten(0, 1).unsqueeze(2);
  result.some_of_a = nullptr;
  result.unpadded = block.unpadded.defined() ? block.unpadded.reshape({-1, 1}) : Tensor();
  if (block.a) {
    result.a = [a = block.a] { return a().flatten(0, 1).unsqueeze(1); };
  }
  return result;
}

Block block_of(const ParameterBlock& parameter_block, const std::vector<Contribution>& contributions) {
  std::vector<const Contribution*> own;
  for (const auto& contribution : contributions) {
    if (contribution.range.offset < parameter_block.range.offset + parameter_block.range.size &&
        parameter_block.range.offset < contribution.range.offset + contribution.range.size) {
      own.push_back(&contribution);
    }
  }
  if (own.empty()) {
    return {.size = parameter_block.count()};
  }
  if (!parameter_block.subset.defined() && std::ranges::all_of(own, [&](const Contribution* contribution) {
        return has_role(*contribution, parameter_block);
      })) {
    return concatenate(own);
  }
  // The steps of a recurrent layer are positions of one product.
  const auto is_like_first = [&](const Contribution* contribution) {
    const auto& first = *own.front();
    return contribution->range == parameter_block.range && contribution->block.form == Block::Form::outer &&
           !contribution->transposed && contribution->block.g.size(3) == first.block.g.size(3);
  };
  if (parameter_block.role == ParameterBlock::Role::other && !parameter_block.subset.defined() &&
      std::ranges::all_of(own, is_like_first)) {
    auto block = concatenate(own);
    block.layer_outputs.clear();
    return block;
  }
  if (parameter_block.subset.defined() && own.size() == 1 && own.front()->range == parameter_block.range) {
    return pick(own.front()->block, places_in(*own.front(), parameter_block));
  }
  Tensor sum;
  for (const auto* contribution : own) {
    accumulate(sum, stored_gradients(*contribution, parameter_block));
  }
  const bool reorder = parameter_block.transposed && !parameter_block.subset.defined();
  return Block::plain(reorder ? transposed_flat(sum, parameter_block.range.size / parameter_block.features) : sum);
}

}  // namespace laplace::detail
