#include "jacobian/forward/convolution.h"

#include <ATen/ops/constant_pad_nd.h>

#include <algorithm>

namespace laplace::detail {
namespace {

Shape for_each_axis(const c10::IValue& value, std::size_t axes) {
  auto list = value.toIntVector();
  list.resize(axes, list.at(0));
  return list;
}

/// The images with the zeros around them that the kernel reaches at these positions.
Tensor padded_images(const Tensor& images, const Convolution& convolution, at::IntArrayRef positions) {
  const auto& [kernel, stride, padding, dilation, groups, transposed] = convolution;
  Shape margins;
  for (auto axis = std::ssize(kernel) - 1; axis >= 0; --axis) {
    const auto reach = ((positions[axis] - 1) * stride[axis]) + ((kernel[axis] - 1) * dilation[axis]) + 1;
    margins.push_back(padding[axis]);
    margins.push_back(std::max<std::int64_t>(0, reach - padding[axis] - images.size(2 + axis)));
  }
  return std::ranges::max(margins) > 0 ? at::constant_pad_nd(images, margins) : images;
}

/// The places, in a flattened plane of this size, of a grid with these counts and steps.
Tensor grid_offsets(at::IntArrayRef plane, at::IntArrayRef counts, at::IntArrayRef steps) {
  auto offsets = at::zeros({1}, at::kLong);
  for (std::size_t axis = 0; axis < plane.size(); ++axis) {
    offsets = (offsets.unsqueeze(1) * plane[axis] + at::arange(counts[axis], at::kLong) * steps[axis]).flatten();
  }
  return offsets;
}

}  // namespace

Convolution convolution_of(const OpCall& call, const Tensor& weight) {
  const auto axes = weight.sizes().size() - 2;
  const auto& flag = call.argument("transposed");
  Convolution result{.kernel = weight.sizes().slice(2).vec(),
                     .stride = for_each_axis(call.argument("stride"), axes),
                     .dilation = for_each_axis(call.argument("dilation"), axes),
                     .groups = call.argument("groups").toInt(),
                     .transposed = flag.isBool() ? flag.toBool() : call.position("output_padding").has_value()};
  const auto& padding = call.argument("padding");
  result.padding = padding.isString() ? Shape(axes, 0) : for_each_axis(padding, axes);
  if (padding.isString() && padding.toStringRef() == "same") {
    for (std::size_t axis = 0; axis < axes; ++axis) {
      result.padding[axis] = result.dilation[axis] * (result.kernel[axis] - 1) / 2;
    }
  }
  return result;
}

Window window_of(const Convolution& convolution, at::IntArrayRef size) {
  const auto pair = [](at::IntArrayRef values) { return Window::Pair{values.at(0), values.at(1)}; };
  return {.size = pair(size),
          .stride = pair(convolution.stride),
          .padding = pair(convolution.padding),
          .dilation = pair(convolution.dilation)};
}

Tensor patches(const Tensor& images, const Convolution& convolution, at::IntArrayRef positions) {
  const auto& [kernel, stride, padding, dilation, groups, transposed] = convolution;
  const auto axes = std::ssize(kernel);
  const auto padded = padded_images(images, convolution, positions);

  Shape sizes{padded.size(0), padded.size(1)};
  Shape strides{padded.stride(0), padded.stride(1)};
  Shape result{padded.size(0), -1};
  for (std::int64_t axis = 0; axis < axes; ++axis) {
    sizes.push_back(kernel[axis]);
    strides.push_back(padded.stride(2 + axis) * dilation[axis]);
  }
  for (std::int64_t axis = 0; axis < axes; ++axis) {
    sizes.push_back(positions[axis]);
    strides.push_back(padded.stride(2 + axis) * stride[axis]);
    result.push_back(positions[axis]);
  }
  return padded.as_strided(sizes, strides).reshape(result);
}

Tensor patches_at(const Tensor& images, const Convolution& convolution, at::IntArrayRef positions,
                  const Tensor& chosen) {
  const auto padded = padded_images(images, convolution, positions);
  const auto plane = padded.sizes().slice(2);
  const auto corners = grid_offsets(plane, positions, convolution.stride).to(chosen.device()).take(chosen);
  const auto within = grid_offsets(plane, convolution.kernel, convolution.dilation).to(chosen.device());
  const auto places = (corners.unsqueeze(1) + within.unsqueeze(1)).view({chosen.size(0), 1, -1});
  return padded.flatten(2)
      .gather(2, places.expand({-1, images.size(1), -1}))
      .view({chosen.size(0), -1, chosen.size(1)});
}

}  // namespace laplace::detail
