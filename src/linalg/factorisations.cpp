#include <ATen/ops/isfinite.h>
#include <ATen/ops/stack.h>
#include <c10/core/GradMode.h>

#include <algorithm>
#include <cstddef>
#include <string_view>

#include "core/text.h"
#include "linalg/aten.h"
#include "linalg/full_precision.h"
#include "linalg/linalg.h"
#include "linalg/select.h"

namespace laplace::detail::linalg {
namespace {

/// Larger matrices keep a device busy alone, and a stack of them would only cost memory.
constexpr std::int64_t largest_stacked_side = 128;

void require_square(std::string_view routine, const at::Tensor& lower) {
  if (lower.dim() != 2 || lower.size(0) != lower.size(1) ||
      (lower.scalar_type() != at::kFloat && lower.scalar_type() != at::kDouble)) {
    fail(ErrorCode::internal, "{} needs a square float32 or float64 matrix, not {} {}", routine,
         dtype_text(lower.scalar_type()), shape_text(lower.sizes()));
  }
}

const Backend& factoriser(const at::Tensor& lower) {
  const bool is_plain = lower.numel() > 0 && !(lower.requires_grad() && c10::GradMode::is_enabled());
  return is_plain ? backend_for(lower.device()) : aten_backend();
}

/// The least and the greatest element carry any NaN or infinity, and need no tensor of flags.
bool all_finite(const at::Tensor& x) {
  return x.numel() == 0 || at::isfinite(at::stack({x.min(), x.max()})).all().item<bool>();
}

/// A device's solver may refuse a large matrix, as cuSOLVER's does from about 25,000 rows, or lack the workspace for
/// it.
std::optional<Eigenpairs> eigh_anywhere(const at::Tensor& lowers) {
  try {
    return factoriser(lowers).eigh(lowers);
  } catch (const std::exception&) {
    if (lowers.is_cpu()) {
      throw;
    }
  }
  const auto on_host = lowers.cpu();
  const auto pairs = factoriser(on_host).eigh(on_host);
  return pairs ? std::optional(Eigenpairs{pairs->values.to(lowers.device()), pairs->vectors.to(lowers.device())})
               : pairs;
}

std::optional<Eigenpairs> try_eigh(const at::Tensor& lowers) {
  auto pairs = eigh_anywhere(lowers);
  return pairs && all_finite(pairs->values) && all_finite(pairs->vectors) ? pairs : std::nullopt;
}

/// The eigenpairs of `lowers` [batch, d, d], which must have zeros above the diagonals. Throws numerical.
Eigenpairs eigh_stack(const at::Tensor& lowers) {
  const auto side = lowers.size(1);
  const auto type = lowers.scalar_type();
  if (!all_finite(lowers)) {
    fail(ErrorCode::numerical,
         "a {} by {} curvature matrix holds NaN or infinity; check the network's weights and the scale of its inputs",
         side, side);
  }
  if (auto pairs = try_eigh(lowers)) {
    return *pairs;
  }
  // Many repeated eigenvalues, as from units that never fire, can defeat a float32 solver.
  if (const auto pairs = type == at::kFloat ? try_eigh(lowers.to(at::kDouble)) : std::nullopt) {
    if (Eigenpairs narrow{pairs->values.to(type), pairs->vectors.to(type)}; all_finite(narrow.values)) {
      return narrow;
    }
  }
  fail(ErrorCode::numerical,
       "the eigenvalues of a {} by {} curvature matrix cannot be found; rescale the inputs, or use the diag structure",
       side, side);
}

bool can_stack(const at::Tensor& a, const at::Tensor& b) {
  return a.size(0) <= largest_stacked_side && a.size(0) == b.size(0) && a.scalar_type() == b.scalar_type() &&
         a.device() == b.device();
}

}  // namespace

Eigenpairs eigh(const at::Tensor& lower) {
  return eigh_each({lower}).front();
}

std::vector<Eigenpairs> eigh_each(const std::vector<at::Tensor>& lowers) {
  const FullPrecision precision;
  for (const auto& lower : lowers) {
    require_square("eigh", lower);
  }
  std::vector<Eigenpairs> results(lowers.size());
  for (std::size_t first = 0; first < lowers.size(); ++first) {
    if (results[first].values.defined()) {
      continue;
    }
    std::vector<std::size_t> places;
    std::vector<at::Tensor> alike;
    for (auto i = first; i < lowers.size(); ++i) {
      if (i == first || can_stack(lowers[first], lowers[i])) {
        places.push_back(i);
        alike.push_back(lowers[i]);
      }
    }
    const auto pairs = eigh_stack(at::stack(alike).tril_());
    for (std::int64_t i = 0; i < std::ssize(places); ++i) {
      results[places[i]] = {pairs.values[i], pairs.vectors[i]};
    }
  }
  return results;
}

std::optional<at::Tensor> cholesky(const at::Tensor& lower) {
  const FullPrecision precision;
  require_square("cholesky", lower);
  auto factor = factoriser(lower).cholesky(lower);
  // Solvers differ in whether they take a NaN for a failure. One anywhere in a row reaches that row's pivot.
  return factor && all_finite(factor->diagonal()) ? factor : std::nullopt;
}

}  // namespace laplace::detail::linalg
