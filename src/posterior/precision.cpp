#include "posterior/precision.h"

#include <algorithm>
#include <cmath>
#include <functional>

namespace laplace::detail {

Precision Precision::uniform(const Selection& selection, double value) {
  return {.per_block = std::vector(selection.parameter_blocks.size(), value)};
}

Precision Precision::of_weights(const Selection& selection, const Tensor& values) {
  Precision result{.per_weight = values};
  for (const auto& part : split_by_block(values, selection)) {
    result.per_block.push_back(part.log().mean().exp().item<double>());
  }
  return result;
}

bool Precision::is_uniform() const {
  return !per_weight.defined() && std::ranges::adjacent_find(per_block, std::not_equal_to()) == per_block.end();
}

Precision Precision::scaled(double factor) const {
  Precision result{.per_block = per_block, .per_weight = per_weight.defined() ? per_weight * factor : Tensor()};
  for (auto& value : result.per_block) {
    value *= factor;
  }
  return result;
}

double Precision::mean_log(const Selection& selection) const {
  double sum = 0;
  for (std::size_t i = 0; i < per_block.size(); ++i) {
    sum += static_cast<double>(selection.parameter_blocks[i].count()) * std::log(per_block[i]);
  }
  return sum / static_cast<double>(selection.count());
}

Tensors Precision::by_block(const Selection& selection) const {
  return per_weight.defined() ? split_by_block(per_weight, selection) : at::tensor(per_block, at::kDouble).split(1);
}

Tensor Precision::by_weight(const Selection& selection) const {
  auto parts = by_block(selection);
  for (std::size_t i = 0; i < parts.size(); ++i) {
    parts[i] = parts[i].expand(selection.parameter_blocks[i].count());
  }
  return at::cat(parts);
}

namespace {

Tensor log_ratios(const Hyperprior& a, const Hyperprior& b) {
  return (at::tensor(a.prior.per_block, at::kDouble) / at::tensor(b.prior.per_block, at::kDouble)).log() -
         std::log(a.scale / b.scale);
}

}  // namespace

double Hyperprior::distance_to(const Hyperprior& other, const Tensor& weights) const {
  const auto shares = weights.clamp_min(1e-9);
  return ((log_ratios(*this, other).square() * shares).sum() / shares.sum()).sqrt().item<double>() +
         std::abs(std::log(scale / other.scale));
}

bool Hyperprior::is_multiple_of(const Hyperprior& other) const {
  return log_ratios(*this, other).abs().max().item<double>() < 1e-5;
}

Record Hyperprior::store() const {
  Record record;
  record.put("precision", prior.per_block);
  record.put_real("sigma", sigma);
  record.put_real("scale", scale);
  return record;
}

Hyperprior Hyperprior::read(const Record& record, const Selection& selection) {
  Hyperprior result{
      .prior = read_precision(record, selection), .sigma = record.real("sigma"), .scale = record.real("scale")};
  record.require(result.sigma > 0 && result.scale > 0, "scale");
  return result;
}

Precision read_precision(const Record& record, const Selection& selection) {
  const auto& values = record.reals("precision");
  record.require(values.size() == selection.parameter_blocks.size() &&
                     std::ranges::all_of(values, [](double value) { return value > 0 && value <= DBL_MAX; }),
                 "precision");
  return {.per_block = values};
}

}  // namespace laplace::detail
