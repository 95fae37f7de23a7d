#pragma once

#include <ATen/core/Tensor.h>
#include <ATen/ops/empty.h>

#include <algorithm>
#include <cstdint>
#include <utility>
#include <vector>

#include "core/backend.h"
#include "cpu/views.h"

// linalg::convolve on the CPU, for the small convolutions on which LibTorch's own is slow.
namespace laplace::detail::cpu {

/// Builds and owns the arrays behind a StencilAxis, for `axis` 0 (height) or 1 (width). `kernel` and `plane` are the
/// sizes of the kernel and of an input image.
class AxisTerms {
 public:
  AxisTerms(const Window& window, std::size_t axis, at::IntArrayRef kernel, at::IntArrayRef plane) {
    const auto stride = window.stride[axis];
    for (std::int64_t output = 0; output < window.size[axis]; ++output) {
      for (std::int64_t weight = 0; weight < kernel[axis]; ++weight) {
        const auto shift = (weight * window.dilation[axis]) - window.padding[axis];
        const auto input = window.transposed ? (output - shift) / stride : (output * stride) + shift;
        if (input >= 0 && input < plane[axis] && (!window.transposed || (input * stride) + shift == output)) {
          terms_.push_back(axis == 0 ? StencilTerm{.weight = weight * kernel[1], .input = input * plane[1]}
                                     : StencilTerm{.weight = weight, .input = input});
        }
      }
      starts_.push_back(std::ssize(terms_));
    }
  }

  [[nodiscard]] StencilAxis view() const {
    return {.size = std::ssize(starts_) - 1, .starts = starts_.data(), .terms = terms_.data()};
  }

 private:
  std::vector<std::int64_t> starts_{0};
  std::vector<StencilTerm> terms_;
};

/// The number of images that fills the SIMD lanes of the widest instruction set, with one image in each lane.
constexpr std::int64_t images_in_a_group = 16;

/// Writes one row of an im2col matrix: for each position of the result, the value of the input channel `plane` that
/// kernel position `weight` multiplies. Where that is padding, `patch` is left as it is.
template <typename T>
void copy_patch(T* patch, Matrix<const T> plane, const Window& window, Window::Pair weight) {
  const auto [width, step] = std::pair(window.size[1], window.stride[1]);
  const auto shift = (weight[1] * window.dilation[1]) - window.padding[1];
  const auto first = at::ceil_div(std::max<std::int64_t>(0, -shift), step);
  const auto end = std::min(width, at::ceil_div(plane.columns - shift, step));
  for (std::int64_t y = 0; y < window.size[0]; ++y) {
    const auto row = (y * window.stride[0]) + (weight[0] * window.dilation[0]) - window.padding[0];
    for (auto x = first; row >= 0 && row < plane.rows && x < end; ++x) {
      patch[(y * width) + x] = plane.data[(row * plane.columns) + (x * step) + shift];
    }
  }
}

/// Convolves one image at a time, as the weight matrix times its im2col patches. For batches too small to fill the
/// lanes.
template <typename T>
void convolve_each(const Kernels<T>& kernels, const at::Tensor& result, const at::Tensor& images,
                   const at::Tensor& weight, const at::Tensor& bias, const Window& window) {
  const auto channels = images.size(1);
  const auto outputs = weight.size(0);
  const auto positions = window.size[0] * window.size[1];
  const auto kernel = weight.sizes().slice(2);
  const auto weights = dense(weight.const_data_ptr<T>(), outputs, weight.numel() / outputs);
  auto plane = dense(images.const_data_ptr<T>(), images.size(2), images.size(3));
  std::vector<T> patches(weights.columns * positions);
  for (std::int64_t image = 0; image < images.size(0); ++image) {
    T* patch = patches.data();
    for (std::int64_t channel = 0; channel < channels; ++channel, plane.data += plane.rows * plane.columns) {
      for (std::int64_t place = 0; place < kernel[0] * kernel[1]; ++place, patch += positions) {
        copy_patch(patch, plane, window, {place / kernel[1], place % kernel[1]});
      }
    }
    const auto sums = dense(result.data_ptr<T>() + (image * outputs * positions), outputs, positions);
    for (std::int64_t output = 0; output < outputs; ++output) {
      std::fill_n(sums.data + (output * positions), positions, bias.const_data_ptr<T>()[output]);
    }
    kernels.add_product(sums, weights, dense<const T>(patches.data(), weights.columns, positions));
  }
}

/// Convolves with one image in each SIMD lane, and splits the groups of images among threads.
template <typename T>
void convolve_in_groups(const Kernels<T>& kernels, const at::Tensor& result, const at::Tensor& images,
                        const at::Tensor& weight, const at::Tensor& bias, const Window& window) {
  const auto weights = (window.transposed ? weight.permute({2, 3, 0, 1}) : weight.permute({2, 3, 1, 0})).contiguous();
  const AxisTerms down(window, 0, weight.sizes().slice(2), images.sizes().slice(2));
  const AxisTerms across(window, 1, weight.sizes().slice(2), images.sizes().slice(2));
  const Stencil<T> stencil{.input_channels = images.size(1),
                           .output_channels = bias.size(0),
                           .input_positions = images.size(2) * images.size(3),
                           .axes = {down.view(), across.view()},
                           .weights = weights.template const_data_ptr<T>(),
                           .bias = bias.template const_data_ptr<T>()};
  const auto count = images.size(0);
  const auto groups = at::ceil_div(count, images_in_a_group);
  const auto threads = std::min(groups, threads_for(count, weight.numel(), window.size[0], window.size[1]));
  parallel_for(threads, [&](std::int64_t thread) {
    const auto share = part_of(groups, threads, thread);
    const auto first = share.first * images_in_a_group;
    kernels.apply_stencil(result.template data_ptr<T>() + (first * (result.numel() / count)),
                          images.template const_data_ptr<T>() + (first * (images.numel() / count)),
                          std::min(share.count * images_in_a_group, count - first), stencil);
  });
}

/// Implements Backend::convolve.
template <typename T>
at::Tensor convolve(const Kernels<T>& kernels, const at::Tensor& images, const at::Tensor& weight,
                    const at::Tensor& bias, const Window& window) {
  auto result = at::empty({images.size(0), bias.size(0), window.size[0], window.size[1]}, images.options());
  const bool are_few = images.size(0) < images_in_a_group && !window.transposed;
  (are_few ? convolve_each<T> : convolve_in_groups<T>)(kernels, result, images.contiguous(), weight.contiguous(),
                                                       bias.contiguous(), window);
  return result;
}

}  // namespace laplace::detail::cpu
