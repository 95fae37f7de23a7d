#pragma once

#include <cstdint>

#include "cpu/register_tile.h"

/// A direct convolution with one image in each SIMD lane. No lane is idle however few the channels are, and nothing is
/// multiplied by padding, which would be half the work of a small layer's backward pass.
namespace laplace::detail::cpu::LAPLACE_ISA {

/// Computes `rows` output channels, from `channel` on, at one `position` of the result, for `packets` SIMD vectors of
/// images. `images` is packed as [input positions, input channels, images].
template <typename T, int rows, int packets>
[[gnu::noinline]] void stencil_tile(T* result, std::int64_t channel_stride, const T* images, const Stencil<T>& stencil,
                                    std::int64_t position, std::int64_t channel) {
  constexpr auto width = packets * lanes<T>;
  const auto& [down, across] = stencil.axes;
  const auto y = position / across.size;
  const auto x = position % across.size;
  const auto inputs = stencil.input_channels;
  const auto outputs = stencil.output_channels;
  RegisterTile<T, rows, packets> tile;
  tile.for_each([&](Packet<T>& sum, int i, std::int64_t) { sum = Packet<T>{} + stencil.bias[channel + i]; });
  for (auto i = down.starts[y]; i < down.starts[y + 1]; ++i) {
    for (auto j = across.starts[x]; j < across.starts[x + 1]; ++j) {
      const T* const weights = stencil.weights + ((down.terms[i].weight + across.terms[j].weight) * inputs * outputs);
      tile.add_product({weights + channel, rows, inputs, 1, outputs},
                       images + ((down.terms[i].input + across.terms[j].input) * inputs * width), width);
    }
  }
  tile.for_each(
      [&](const Packet<T>& sum, int i, std::int64_t j) { store(result + ((channel + i) * channel_stride) + j, sum); });
}

/// Implements Kernels::apply_stencil: packs a group of images into the lanes, convolves them, and unpacks the results.
template <typename T>
void apply_stencil(T* results, const T* images, std::int64_t count, const Stencil<T>& stencil) {
  const auto inputs = stencil.input_channels;
  const auto outputs = stencil.output_channels;
  const auto plane = stencil.input_positions;
  const auto positions = stencil.axes[0].size * stencil.axes[1].size;
  const auto most_width = lesser(panel_width<T>, packets_for<T>(count) * lanes<T>);
  constexpr std::int64_t run = 16;  // positions whose results are turned back together
  Buffer<T> packed(plane * inputs * most_width);
  Buffer<T> sums(outputs * 2 * run * most_width);

  for (std::int64_t first = 0; first < count; first += most_width) {
    const auto taken = lesser(most_width, count - first);
    const auto width = packets_for<T>(taken) * lanes<T>;
    for (std::int64_t channel = 0; channel < inputs; ++channel) {
      pack_rows<T>(packed.data() + (channel * width), inputs * width,
                   {images + (((first * inputs) + channel) * plane), plane, taken, 1, inputs * plane});
    }
    for (std::int64_t done = 0, length = 0; done < positions; done += length) {
      length = positions - done < 2 * run ? positions - done : run;
      for (std::int64_t channel = 0; channel < outputs; channel += tile_rows) {
        with_tile_size(outputs - channel, width / lanes<T>, [&]<int rows, int packets>() {
          for (std::int64_t i = 0; i < length; ++i) {
            stencil_tile<T, rows, packets>(sums.data() + (i * width), length * width, packed.data(), stencil, done + i,
                                           channel);
          }
        });
      }
      for (std::int64_t channel = 0; channel < outputs; ++channel) {
        copy_rows<T>(results + (((first * outputs) + channel) * positions) + done, outputs * positions,
                     {sums.data() + (channel * length * width), taken, length, 1, width});
      }
    }
  }
}

}  // namespace laplace::detail::cpu::LAPLACE_ISA
