#include "jacobian/flow/layout.h"

#include <c10/util/accumulate.h>

#include <algorithm>
#include <set>

#include "jacobian/assembly.h"

namespace laplace::detail {
namespace {

/// A layer output's shape for one example, with 1 for its axis of features.
Shape positions_shape(const Use& use, Shape shape, const Layout& layout) {
  shape[layout.axis] /= layout.examples;
  shape.end()[use.feature_axis] = 1;
  return shape;
}

/// Adds the stride of each axis, in values, to `strides`.
void add_strides(std::set<std::int64_t>& strides, at::IntArrayRef shape) {
  for (std::size_t axis = 0; axis <= shape.size(); ++axis) {
    strides.insert(c10::multiply_integers(shape.slice(axis)));
  }
}

/// From a digit of a layer output to the same digit of its positions; 0 if it is none of theirs.
std::int64_t position_stride(const Use& use, const Shape& shape, const Layout& layout, Digit digit) {
  const auto place = digit.stride > 0 ? within_axis(shape, digit) : std::nullopt;
  if (!place || place->axis == std::ssize(shape) + use.feature_axis) {
    return 0;
  }
  const bool spans_examples = place->axis == layout.axis && place->inner >= layout.inner * layout.examples;
  const auto positions = positions_shape(use, shape, layout);
  return place->inner / (spans_examples ? layout.examples : 1) *
         c10::multiply_integers(at::IntArrayRef(positions).slice(place->axis + 1));
}

}  // namespace

Tensor Layout::split(const Tensor& tensor) const {
  if (examples == 1) {
    return tensor.unsqueeze(0);
  }
  return tensor.unflatten(axis, {-1, examples, inner}).movedim(axis + 1, 0).flatten(axis + 1, axis + 2);
}

bool can_hold_examples(const Use& use, std::int64_t axis, std::int64_t rank) {
  if (use.rule == Rule::convolution) {
    return axis == 0;
  }
  if (use.rule == Rule::elementwise) {
    const auto aligned = axis - rank + std::ssize(use.broadcast);
    return aligned < 0 || use.broadcast[aligned] == 1;
  }
  return axis != rank + use.feature_axis;
}

std::vector<std::optional<Layout>> layouts_from(const Flow::Proof& proof, const LayerHooks& hooks,
                                                std::int64_t examples) {
  std::vector<std::optional<Layout>> layouts;
  for (const auto& layer_output : hooks.layer_outputs()) {
    const auto stride = proof.layer_output_strides[layouts.size()];
    const auto place =
        stride > 0 ? within_axis(layer_output.shape, {.stride = stride, .count = examples}) : std::nullopt;
    layouts.push_back(place ? std::optional(Layout{.examples = examples, .axis = place->axis, .inner = place->inner})
                            : std::nullopt);
  }
  for (const auto& use : hooks.uses()) {
    if (auto& layout = layouts[use.layer_output];
        layout && !can_hold_examples(use, layout->axis, std::ssize(hooks.layer_outputs()[use.layer_output].shape))) {
      layout.reset();
    }
  }
  return layouts;
}

bool proves_local_terms(const LayerHooks& hooks, const std::vector<Layout>& layouts, const std::vector<bool>& reached,
                        const OutputForm& form, const Shape& output_shape) {
  const auto term_shape = form.term_shape(output_shape);
  const auto terms = c10::multiply_integers(term_shape) / term_shape.front();
  const auto layout_of = [&](const Use& use) { return layouts.empty() ? Layout() : layouts[use.layer_output]; };

  // The index of a term is cut into digits wherever the output or a layer output cuts it into axes.
  std::set<std::int64_t> strides;
  add_strides(strides, at::IntArrayRef(term_shape).slice(1));
  std::vector<const Use*> uses;
  for (const auto& use : hooks.uses()) {
    if (!reached[use.layer_output]) {
      continue;
    }
    const auto& shape = hooks.layer_outputs()[use.layer_output].shape;
    if (role_of(use) == ParameterBlock::Role::other ||
        c10::multiply_integers(shape) != layout_of(use).examples * terms * use.features) {
      return false;
    }
    add_strides(strides, positions_shape(use, shape, layout_of(use)));
    uses.push_back(&use);
  }

  const auto after_classes = c10::multiply_integers(at::IntArrayRef(output_shape).slice(form.class_axis + 1));
  for (auto stride = strides.begin(); *stride < terms; ++stride) {
    const auto count = *std::next(stride) / *stride;
    if (count * *stride != *std::next(stride)) {
      return false;
    }
    const auto proof =
        hooks.flow()->trace({.stride = *stride * (*stride >= after_classes ? form.classes : 1), .count = count});
    const auto has_digit = [&](const Use* use) {
      return position_stride(*use, hooks.layer_outputs()[use->layer_output].shape, layout_of(*use),
                             {.stride = proof.layer_output_strides[use->layer_output], .count = count}) == *stride;
    };
    if (!std::ranges::all_of(uses, has_digit)) {
      return false;
    }
  }
  return true;
}

}  // namespace laplace::detail
