#include "posterior/sampled/quadrature.h"

#include <ATen/ops/linalg_eigh.h>

#include <cmath>
#include <utility>

#include "core/random.h"

namespace laplace::detail {

Quadrature::Quadrature(std::int64_t runs, std::int64_t side, std::uint64_t seed, at::Device device)
    : current_(
          ((Random{.seed = seed, .stream = Stream::eigenvectors}.uniform(0, runs, side) - 0.5).sign() / std::sqrt(side))
              .to(device)),
      previous_(at::zeros_like(current_)),
      diagonal_(at::empty({runs, 0}, at::kDouble)),
      beside_(diagonal_) {}

void Quadrature::step(Tensor products) {
  const auto length = products.norm(2, 1, /*keepdim=*/true);
  if (steps() > 0) {
    products = products - previous_ * beside_.slice(1, -1).to(products.device());
  }
  const auto along = (products * current_).sum(1, /*keepdim=*/true);
  products = products - current_ * along;
  const auto rest = products.norm(2, 1, /*keepdim=*/true);
  const auto goes_on = rest > 1e-9 * length;  // else the run has seen all that it can, and adds only zeros
  previous_ = std::exchange(current_, products * (goes_on / rest.clamp_min(DBL_MIN)));
  diagonal_ = at::cat({diagonal_, along.cpu()}, 1);
  beside_ = at::cat({beside_, (rest * goes_on).cpu()}, 1);
}

Quadrature::Rule Quadrature::rule(std::int64_t count) const {
  const auto lower = diagonal_.slice(1, 0, count).diag_embed() + beside_.slice(1, 0, count - 1).diag_embed(-1);
  const auto [values, vectors] = at::linalg_eigh(lower);
  return {.nodes = values.clamp_min(0),
          .counts = vectors.select(1, 0).square() *
                    (static_cast<double>(current_.size(1)) / static_cast<double>(current_.size(0)))};
}

Tensor Quadrature::Rule::log_dets(double factor) const {
  return ((nodes * factor).log1p() * counts).sum(1) * nodes.size(0);
}

Record Quadrature::state() const {
  Record record;
  record.put("current", current_);
  record.put("previous", previous_);
  record.put("diagonal", diagonal_);
  record.put("beside", beside_);
  return record;
}

void Quadrature::restore(const Record& state) {
  previous_ = state.tensor("previous", current_.sizes()).to(current_.options());
  current_ = state.tensor("current", current_.sizes()).to(current_.options());
  diagonal_ = state.tensor("diagonal", {current_.size(0), -1}).to(at::kDouble);
  beside_ = state.tensor("beside", diagonal_.sizes()).to(at::kDouble);
}

}  // namespace laplace::detail
