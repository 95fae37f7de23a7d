#include "jacobian/forward/max_pool.h"

#include <ATen/ops/_unsafe_view.h>
#include <ATen/ops/max_pool2d_with_indices.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <vector>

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

/// Each of `source` [rows, columns], times the `scales` of its own square of 2 × 2. There are at least 4 columns.
template <typename T>
[[gnu::noinline]] void spread_over_pairs(T* __restrict target, const T* __restrict source, const T* __restrict scales,
                                         std::int64_t rows, std::int64_t columns) {
  constexpr int step = 4;  // fixed, for the compiler's sake; a row's last step overlaps the one before
  for (std::int64_t line = 0; line < 2 * rows; ++line) {
    for (std::int64_t next = 0; next < columns; next += step) {
      const auto column = std::min(next, columns - step);
      const auto* const values = source + (line / 2 * columns) + column;
      const auto first = 2 * ((line * columns) + column);
      for (int i = 0; i < step; ++i) {
        target[first + (2 * i)] = values[i] * scales[first + (2 * i)];
        target[first + (2 * i) + 1] = values[i] * scales[first + (2 * i) + 1];
      }
    }
  }
}

/// One channel of one example, on the way back. Its K columns share the places of the maxima.
template <typename T>
class Unpooler {
 public:
  Unpooler(at::IntArrayRef pooled, at::IntArrayRef plane)
      : rows_(pooled[0]),
        columns_(pooled[1]),
        halves_(plane[0] == 2 * rows_ && plane[1] == 2 * columns_ && columns_ >= 4),
        scales_(plane[0] * plane[1]) {}

  void set_places(const std::int64_t* places, const T* factors) {
    places_ = places;
    std::ranges::fill(scales_, T{0});
    std::uint64_t strays = halves_ ? 0 : 1;
    for (std::int64_t row = 0; row < rows_; ++row) {
      for (std::int64_t column = 0; column < columns_; ++column) {
        const auto place = *places++;
        scales_[place] = factors != nullptr ? factors[place] : 1;
        const auto pair = (place >> 1) - (2 * row * columns_) - column;
        strays |= static_cast<std::uint64_t>(pair != 0) & static_cast<std::uint64_t>(pair != columns_);
      }
    }
    by_pairs_ = strays == 0;
  }

  void spread(T* target, const T* source) const {
    if (by_pairs_) {
      spread_over_pairs(target, source, scales_.data(), rows_, columns_);
      return;
    }
    std::fill_n(target, scales_.size(), T{0});
    for (std::int64_t i = 0; i < rows_ * columns_; ++i) {
      target[places_[i]] += source[i] * scales_[places_[i]];
    }
  }

 private:
  std::int64_t rows_;
  std::int64_t columns_;
  bool halves_;
  bool by_pairs_ = false;  // each maximum lies in its own square of 2 × 2
  const std::int64_t* places_ = nullptr;
  std::vector<T> scales_;
};

template <typename T>
void unpool_into(const Tensor& result, const Tensor& g, const Tensor& places, const Tensor& factors) {
  const auto columns = g.size(1);
  const auto channels = g.size(2);
  const auto pooled = g.size(3) * g.size(4);
  const auto plane = result.size(3) * result.size(4);
  auto* const targets = result.data_ptr<T>();
  const auto* const sources = g.const_data_ptr<T>();
  const auto* const all_places = places.const_data_ptr<std::int64_t>();
  const auto* const all_factors = factors.defined() ? factors.const_data_ptr<T>() : nullptr;
  parallel_for(g.size(0), [&](std::int64_t example) {
    Unpooler<T> unpooler(g.sizes().slice(3), result.sizes().slice(3));
    for (std::int64_t channel = 0; channel < channels; ++channel) {
      const auto own = (example * channels) + channel;
      unpooler.set_places(all_places + (own * pooled), all_factors != nullptr ? all_factors + (own * plane) : nullptr);
      for (std::int64_t column = 0; column < columns; ++column) {
        const auto image = (((example * columns) + column) * channels) + channel;
        unpooler.spread(targets + (image * plane), sources + (image * pooled));
      }
    }
  });
}

}  // namespace

Tensor unpool(const Tensor& g, const Tensor& places, const Tensor& factors, at::IntArrayRef shape) {
  auto result = at::empty(shape, g.options());
  (g.scalar_type() == at::kFloat ? unpool_into<float> : unpool_into<double>)(result, g.contiguous(), places, factors);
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
