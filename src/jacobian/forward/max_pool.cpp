#include "jacobian/forward/max_pool.h"

#include <ATen/ops/_unsafe_view.h>
#include <ATen/ops/max_pool2d_with_indices.h>

#include <algorithm>
#include <bit>
#include <cmath>

#include "core/parallel.h"

namespace laplace::detail {
namespace {

/// One row of windows, whose first value has the place `first`. As in LibTorch, the first of equal values wins, and
/// so does a NaN. Compilers turn this into vector selections, where LibTorch's loop has branches that no processor
/// can predict.
template <bool with_places>
void pool_row(const float* __restrict values, int width, int first, float* __restrict maxima,
              std::int64_t* __restrict places) {
  for (int column = 0; column < width / 2; ++column) {
    auto best = values[2 * column];
    int where = 0;
    const auto compare = [&](int other) {
      const auto value = values[(2 * column) + other];
      const int wins = -(static_cast<int>(value > best) | static_cast<int>(std::isnan(value)));
      where = (other & wins) | (where & ~wins);
      best = std::bit_cast<float>((std::bit_cast<int>(value) & wins) | (std::bit_cast<int>(best) & ~wins));
    };
    compare(1);
    compare(width);
    compare(width + 1);
    maxima[column] = best;
    if constexpr (with_places) {
      places[column] = first + (2 * column) + where;
    }
  }
}

/// Windows of 2 × 2 with a stride of 2.
template <bool with_places>
void pool_pairs(const Tensor& input, const Tensor& maxima, const Tensor& places) {
  const auto height = input.size(2);
  const auto width = static_cast<int>(input.size(3));
  const auto planes = input.size(0) * input.size(1);
  const auto* const values = input.const_data_ptr<float>();
  auto* const all_maxima = maxima.data_ptr<float>();
  auto* const all_places = with_places ? places.data_ptr<std::int64_t>() : nullptr;
  const auto tasks = input.numel() < 1 << 16 ? 1 : std::min(planes, available_threads());
  parallel_for(tasks, [&](std::int64_t task) {
    for (auto plane = planes * task / tasks; plane < planes * (task + 1) / tasks; ++plane) {
      for (int row = 0; row < height / 2; ++row) {
        const auto first = 2 * row * width;
        const auto target = ((plane * (height / 2)) + row) * (width / 2);
        pool_row<with_places>(values + (plane * height * width) + first, width, first, all_maxima + target,
                              with_places ? all_places + target : nullptr);
      }
    }
  });
}

}  // namespace

Tensor unpool(const Tensor& g, const Tensor& places, const Tensor& factors, at::IntArrayRef shape) {
  const auto flat_places = places.flatten(2);
  auto values = g.flatten(3);
  if (factors.defined()) {
    values = values * factors.flatten(2).gather(2, flat_places).unsqueeze(1);
  }
  auto result = at::zeros(shape, g.options());
  result.flatten(3).scatter_add_(3, flat_places.unsqueeze(1).expand_as(values), values);
  return result;
}

bool run_max_pool(const OpCall& call, Tensor* places) {
  const auto input = call.tensor(0);
  const auto list = [&](std::string_view name) { return call.argument(name).toIntVector(); };
  const auto all_are = [&](std::string_view name, std::int64_t wanted) {
    const auto values = list(name);
    return values.size() <= 2 && std::ranges::all_of(values, [&](std::int64_t value) { return value == wanted; });
  };
  const bool is_usual = input.is_cpu() && input.scalar_type() == at::kFloat && input.dim() == 4 && input.numel() > 0 &&
                        input.is_contiguous() && input.size(2) > 1 && input.size(3) > 1 &&
                        input.size(2) * input.size(3) < INT32_MAX && all_are("kernel_size", 2) &&
                        all_are("stride", 2) && all_are("padding", 0) && all_are("dilation", 1) &&
                        !call.argument("ceil_mode").toBool();
  if (is_usual && (places != nullptr || !input.requires_grad())) {
    const Shape shape{input.size(0), input.size(1), input.size(2) / 2, input.size(3) / 2};
    auto maxima = at::empty(shape, input.options());
    if (places == nullptr) {
      pool_pairs<false>(input, maxima, {});
    } else {
      *places = at::empty(shape, at::kLong);
      pool_pairs<true>(input, maxima, *places);
      maxima = at::_unsafe_view(input.flatten(2).gather(2, places->flatten(2)), shape);  // for autograd's sake
    }
    call.stack.assign(1, maxima);
    return true;
  }
  if (places == nullptr) {
    return false;
  }
  const auto [maxima, found] = at::max_pool2d_with_indices(input, list("kernel_size"), list("stride"), list("padding"),
                                                           list("dilation"), call.argument("ceil_mode").toBool());
  *places = found.contiguous();
  call.stack.assign(1, maxima);
  return true;
}

}  // namespace laplace::detail
