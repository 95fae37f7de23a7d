#include <ATen/ops/ones.h>
#include <ATen/ops/where.h>
#include <ATen/ops/zeros.h>
#include <c10/core/GradMode.h>
#include <c10/util/accumulate.h>

#include <algorithm>
#include <string_view>

#include "core/text.h"
#include "linalg/aten.h"
#include "linalg/full_precision.h"
#include "linalg/linalg.h"
#include "linalg/select.h"

namespace laplace::detail::linalg {
namespace {

/// Back ends work on raw memory, so operands that do not fit together must never reach one.
template <typename... Rest>
const Backend& backend_of(std::string_view routine, bool shapes_fit, const at::Tensor& first, const Rest&... rest) {
  if (!shapes_fit || ((rest.scalar_type() != first.scalar_type() || rest.device() != first.device()) || ...)) {
    const auto describe = [](const at::Tensor& x) {
      return text("{} {} on {}", dtype_text(x.scalar_type()), shape_text(x.sizes()), x.device().str());
    };
    fail(ErrorCode::internal, "the operands of {} do not fit together: {}", routine,
         list_text({describe(first), describe(rest)...}));
  }
  const auto is_plain = [](const at::Tensor& x) {
    return x.numel() > 0 && x.has_storage() && !x._is_zerotensor() && !x.is_neg() &&
           !(x.requires_grad() && c10::GradMode::is_enabled());
  };
  const bool is_real = first.scalar_type() == at::kFloat || first.scalar_type() == at::kDouble;
  return is_real && is_plain(first) && (is_plain(rest) && ...) ? backend_for(first.device()) : aten_backend();
}

/// Calls `add` on a contiguous form of `sum`.
template <typename Add>
void add_to(const at::Tensor& sum, const Add& add) {
  const auto dense = sum.contiguous();
  add(dense);
  if (!dense.is_same(sum)) {
    sum.copy_(dense);
  }
}

bool is_matrix_or_batch(const at::Tensor& x) {
  return x.dim() == 2 || x.dim() == 3;
}

/// `g` and `a` are factors of products with the shape of `like`'s last two axes.
bool are_factors(const at::Tensor& g, const at::Tensor& a, const at::Tensor& like) {
  return g.dim() == 4 && a.dim() == 3 && g.size(0) == a.size(0) && g.size(2) == a.size(1) &&
         like.size(-2) == g.size(3) && like.size(-1) == a.size(2);
}

/// Whether Window::size is the size of result that follows from the images, the kernel and the rest of `window`.
bool fits_window(const at::Tensor& images, const at::Tensor& weight, const Window& window) {
  return std::ranges::all_of(Window::Pair{0, 1}, [&](std::int64_t axis) {
    const auto before = window.transposed ? window.size[axis] : images.size(2 + axis);
    const auto after = window.transposed ? images.size(2 + axis) : window.size[axis];
    const auto room = before + (2 * window.padding[axis]) - ((weight.size(2 + axis) - 1) * window.dilation[axis]) - 1;
    return window.stride[axis] > 0 && room >= 0 && after == (room / window.stride[axis]) + 1;
  });
}

}  // namespace

at::Tensor matmul(const at::Tensor& a, const at::Tensor& b) {
  const FullPrecision precision;
  const bool fit = is_matrix_or_batch(a) && is_matrix_or_batch(b) && a.size(-1) == b.size(-2) &&
                   (a.dim() == 2 || b.dim() == 2 || a.size(0) == b.size(0) || a.size(0) == 1 || b.size(0) == 1);
  return backend_of("matmul", fit, a, b).matmul(a, b);
}

void add_gram(const at::Tensor& sum, const at::Tensor& x) {
  const FullPrecision precision;
  const bool fit = is_matrix_or_batch(x) && sum.dim() == 2 && sum.size(0) == x.size(-1) && sum.size(1) == x.size(-1);
  const auto& backend = backend_of("add_gram", fit, sum, x);
  add_to(sum, [&](const at::Tensor& dense) { backend.add_gram(dense, x.dim() == 2 ? x.unsqueeze(0) : x); });
}

void add_run_gram(const at::Tensor& sum, const at::Tensor& g, const at::Tensor& a, at::IntArrayRef lengths) {
  const FullPrecision precision;
  const auto side = c10::sum_integers(lengths);
  const bool fit = g.dim() == 3 && g.size(2) == std::ssize(lengths) && a.sizes().equals({g.size(0), side}) &&
                   sum.sizes().equals({side, side}) &&
                   std::ranges::all_of(lengths, [](std::int64_t length) { return length > 0; });
  const auto& backend = backend_of("add_run_gram", fit, sum, g, a);
  add_to(sum, [&](const at::Tensor& dense) { backend.add_run_gram(dense, g, a, lengths); });
}

at::Tensor symmetric(const at::Tensor& lower) {
  const auto below = at::ones({lower.size(-1), lower.size(-1)}, lower.options().dtype(at::kBool)).tril_();
  return at::where(below, lower, lower.mT()).contiguous();
}

void add_squared_products(const at::Tensor& sum, const at::Tensor& g, const at::Tensor& a) {
  const FullPrecision precision;
  const auto& backend = backend_of("add_squared_products", sum.dim() == 2 && are_factors(g, a, sum), sum, g, a);
  add_to(sum, [&](const at::Tensor& dense) { backend.add_squared_products(dense, g, a); });
}

at::Tensor weighted_squared_products(const at::Tensor& g, const at::Tensor& a, const at::Tensor& weights) {
  const FullPrecision precision;
  const bool fit = weights.dim() == 3 && are_factors(g, a, weights);
  return backend_of("weighted_squared_products", fit, g, a, weights).weighted_squared_products(g, a, weights);
}

void add_squares(const at::Tensor& sum, const at::Tensor& x) {
  const FullPrecision precision;
  const auto& backend = backend_of("add_squares", x.dim() == 2 && sum.dim() == 1 && sum.size(0) == x.size(1), sum, x);
  add_to(sum, [&](const at::Tensor& dense) { backend.add_squares(dense, x); });
}

at::Tensor weighted_squares(const at::Tensor& x, const at::Tensor& weights) {
  const FullPrecision precision;
  const bool fit = x.dim() == 2 && weights.dim() == 2 && x.size(1) == weights.size(1);
  return backend_of("weighted_squares", fit, x, weights).weighted_squares(x, weights);
}

at::Tensor squares_of_each(const at::Tensor& x) {
  const FullPrecision precision;
  return backend_of("squares_of_each", x.dim() == 3, x).squares_of_each(x);
}

at::Tensor weighted_squares_of_each(const at::Tensor& x, const at::Tensor& weights) {
  const FullPrecision precision;
  const bool fit = x.dim() == 3 && weights.dim() == 2 && weights.size(0) == x.size(0) && weights.size(1) == x.size(2);
  return backend_of("weighted_squares_of_each", fit, x, weights).weighted_squares_of_each(x, weights);
}

at::Tensor convolve(const at::Tensor& images, const at::Tensor& weight, const at::Tensor& bias, const Window& window) {
  const FullPrecision precision;
  const auto outputs = weight.size(window.transposed ? 1 : 0);
  const auto offsets = bias.defined() ? bias : at::zeros({outputs}, weight.options());
  const bool fit = images.dim() == 4 && weight.dim() == 4 && images.size(1) == weight.size(window.transposed ? 0 : 1) &&
                   offsets.dim() == 1 && offsets.size(0) == outputs && fits_window(images, weight, window);
  return backend_of("convolve", fit, images, weight, offsets).convolve(images, weight, offsets, window);
}

bool suits_convolve(const at::Tensor& images, const at::Tensor& weight, const Window& window) {
  if (!images.is_cpu()) {
    return false;
  }
  if (images.size(0) >= 16) {  // they lie side by side in the lanes, and a group of them must stay in the cache
    return images.numel() / images.size(0) <= 1 << 14 && std::min(weight.size(0), weight.size(1)) < 16;
  }
  const auto patches = images.size(0) * window.size[0] * window.size[1] * (weight.numel() / weight.size(0));
  return !window.transposed && patches <= 1 << 17 && patches * weight.size(0) <= 1 << 22;
}

}  // namespace laplace::detail::linalg
