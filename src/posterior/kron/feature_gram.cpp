#include "posterior/kron/feature_gram.h"

#include <utility>

#include "linalg/linalg.h"

namespace laplace::detail {

void FeatureGram::add(const Tensor& a) {
  constexpr std::int64_t least_side = 128;  // of a sum that takes long enough to matter
  constexpr int parts_between_flushes = 16;
  if (!wide_.defined()) {
    wide_ = at::zeros({side_, side_}, at::device(device_).dtype(at::kDouble));
  }
  const bool may_be_narrow = a.is_cpu() && a.scalar_type() == at::kFloat && side_ >= least_side;
  if (may_be_narrow && rows_ >= next_proof_) {
    try_proof();
  }
  const auto rows = a.size(0) * a.size(1);
  rows_ += rows;
  if (!may_be_narrow || !spend_allowance(a)) {
    linalg::add_gram(wide_, a.to(at::kDouble));
    return;
  }
  if (!narrow_.defined()) {
    narrow_ = at::zeros({side_, side_}, a.options());
  }
  linalg::add_gram(narrow_, a);
  narrow_rows_ += rows;
  if (++narrow_parts_ == parts_between_flushes) {
    flush();
  }
}

Tensor FeatureGram::take() {
  flush();
  narrow_.reset();
  return wide_.defined() ? std::exchange(wide_, {}) : at::zeros({side_, side_}, at::device(device_).dtype(at::kDouble));
}

void FeatureGram::flush() {
  constexpr std::int64_t band = 128;  // rows, since LibTorch converts the whole operand first
  for (std::int64_t first = 0; narrow_parts_ > 0 && first < side_; first += band) {
    const auto lower = [&](const Tensor& sum) { return sum.slice(0, first, first + band).slice(1, 0, first + band); };
    lower(wide_).add_(lower(narrow_));
    lower(narrow_).zero_();
  }
  narrow_parts_ = 0;
}

void FeatureGram::try_proof() {
  // With the diagonal scaled to 1, no eigenvalue may lie below this.
  constexpr double weakest = 1.0 / 32;
  constexpr double growth = 3;
  flush();
  next_proof_ = 2 * rows_;
  const auto shifted = wide_.to(at::kFloat);
  const auto diagonal = shifted.diagonal().clone();
  // A feature that has always been 0 has no rounding, and gets no allowance.
  shifted.diagonal().copy_(at::where(diagonal == 0, 1, diagonal * (1 - weakest)));
  const bool holds = diagonal.max().item<double>() < 1e36 && linalg::cholesky(shifted).has_value();
  allowance_ = holds ? diagonal * growth : Tensor();
}

bool FeatureGram::spend_allowance(const Tensor& a) {
  if (allowance_.defined()) {
    const auto squares = at::zeros_like(allowance_);
    linalg::add_squares(squares, a.flatten(0, 1));
    if (!(allowance_.sub_(squares).min().item<double>() >= 0)) {
      allowance_.reset();
    }
  }
  return allowance_.defined();
}

}  // namespace laplace::detail
