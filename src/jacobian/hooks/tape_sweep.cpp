#include <ATen/ops/_unsafe_view.h>
#include <ATen/ops/convolution_backward.h>

#include <algorithm>
#include <utility>

#include "jacobian/forward/max_pool.h"
#include "jacobian/hooks/tape.h"
#include "linalg/linalg.h"

namespace laplace::detail {
namespace {

using Step = Tape::Step;

Shape with_columns(const Shape& shape, std::int64_t columns) {
  auto result = shape;
  result.insert(result.begin() + 1, columns);
  return result;
}

Tensor derivative_of(const Step& step) {
  const auto ones = at::ones(step.shape, step.dtype);
  const auto derivative = gradients_at({step.before}, step.after, ones, /*differentiable=*/false).front();
  return derivative.defined() ? derivative.contiguous() : at::zeros_like(ones);
}

Tensor convolution_gradient(const Step& step, const Tensor& g, Shape input_shape) {
  const auto& [kernel, stride, padding, dilation, groups, transposed] = step.convolution;
  const auto images = g.flatten(0, 1);
  if (groups == 1 && kernel.size() == 2) {
    auto window = window_of(step.convolution, at::IntArrayRef(input_shape).slice(2));
    window.transposed = true;
    if (linalg::suits_convolve(images, step.operand, window)) {
      return linalg::convolve(images, step.operand, {}, window);
    }
  }
  input_shape[0] *= g.size(1);
  const auto unread = at::empty(input_shape, g.options());  // only its shape counts
  return std::get<0>(at::convolution_backward(images, unread, step.operand, std::nullopt, stride, padding, dilation,
                                              false, Shape(kernel.size(), 0), groups, {true, false, false}));
}

}  // namespace

Tensors Tape::sweep(std::size_t start, const Tensor& cotangents, std::size_t layer_outputs) const {
  const auto columns = cotangents.size(1);
  Tensors at_layer_outputs(layer_outputs);
  Tensors at_steps(start + 1);
  at_steps[start] = cotangents.contiguous();
  for (auto index = start + 1; index-- > 0;) {
    const auto& step = steps_[index];
    const auto g = std::exchange(at_steps[index], {});
    if (!g.defined()) {
      continue;
    }
    if (step.layer_output) {
      at_layer_outputs[*step.layer_output] = g;
    }
    for (auto input : step.inputs) {
      const auto& earlier = steps_[input];
      const auto shape = with_columns(earlier.shape, columns);
      auto gradient = g;
      if (step.kind == Step::Kind::linear) {
        gradient = linalg::matmul(g.reshape({-1, g.size(-1)}), step.operand);
      } else if (step.kind == Step::Kind::convolution) {
        gradient = convolution_gradient(step, g, earlier.shape);
      } else if (step.kind == Step::Kind::pointwise) {
        const bool is_sole_owner = g.use_count() == 2 && g.storage().use_count() == 1;
        const auto derivative = derivative_of(step).unsqueeze(1);
        gradient = is_sole_owner ? g.mul_(derivative) : g * derivative;
      } else if (step.kind == Step::Kind::max_pool) {
        // An activation before the pooling is taken on the way, at the maxima alone.
        const bool passes = earlier.kind == Step::Kind::pointwise && !earlier.layer_output;
        const auto factors = passes ? derivative_of(earlier) : Tensor();
        gradient = unpool(g, step.operand, factors, shape);
        input = passes ? earlier.inputs.front() : input;
      }
      // A tensor that is no view can be overwritten by the next step.
      accumulate(at_steps[input], gradient.sizes() == shape  ? gradient
                                  : gradient.is_contiguous() ? at::_unsafe_view(gradient, shape)
                                                             : gradient.reshape(shape));
    }
  }
  return at_layer_outputs;
}

}  // namespace laplace::detail
