#include "predictive/weight_draws.h"

#include <algorithm>
#include <cfloat>
#include <utility>

#include "predictive/contrasts.h"

namespace laplace::detail {
namespace {

/// The check steps the other way, to show curvature, and less far, so that the weights round differently.
constexpr double check_step = -0.7;
/// The two differences may be this far apart. Each then errs by less than the draws' own noise.
constexpr double most_disagreement = 0.25;

/// The sum of the products of a batch's moves.
class ProductSum {
 public:
  ProductSum(const Tensor& output, WeightDraws::Products products)
      : is_outer_(products == WeightDraws::Products::outer) {
    if (products == WeightDraws::Products::squares_and_contrasts) {
      contrasts_.emplace(output);
    }
  }

  void add(Tensor move) {
    if (contrasts_) {
      move = at::cat({move, contrasts_->of(move)}, 2);
    }
    if (is_outer_) {
      accumulate(sum_, move.unsqueeze(3) * move.unsqueeze(2));
    } else {
      sum_ = sum_.defined() ? sum_.addcmul(move, move) : move.square();
    }
  }
  [[nodiscard]] Tensor mean() const { return sum_ / WeightDraws::count; }

 private:
  bool is_outer_;
  std::optional<Contrasts> contrasts_;
  Tensor sum_;
};

/// Whether each example's outputs [B, terms, C] change by well over their rounding. A pixel here and there may truly
/// stand still, so each class or channel may have one in a hundred that do not.
Tensor outweighs_rounding(const Tensor& typical_change, const Tensor& output) {
  constexpr double fewest_steps = 4;
  const auto epsilon = output.scalar_type() == at::kDouble ? DBL_EPSILON : double{FLT_EPSILON};
  const auto lost = (typical_change < fewest_steps * epsilon * output.abs()).sum(1);
  return (100 * lost <= output.size(1)).all(1);
}

}  // namespace

WeightDraws::WeightDraws(std::shared_ptr<const Posterior> posterior, const Linearization::Context& context,
                         const std::optional<Head>& head, std::uint64_t seed, double bytes)
    : posterior_(std::move(posterior)), selection_(context.selection), seed_(seed) {
  if (head) {
    still_blocks_ = {head->weight, head->bias};
    std::erase(still_blocks_, -1);
  }
  const auto& runner = context.runner;
  const auto dtype = runner.options().dtype().toScalarType();
  const auto first = offsets_of(0);
  const auto relative_step = dtype == at::kDouble ? 1e-7 : 3e-3;
  const auto size = norm_of(selection_.weights(runner.parameters(), dtype));
  step_ = relative_step * (size > 0 ? size : 1) / std::max(norm_of(first), 1e-30);
  moved_for_check_ = moved_by(runner, first, check_step * step_);
  const auto affordable = (bytes / (2 * static_cast<double>(first.nbytes()))) - 1;
  while (std::ssize(kept_) < count && static_cast<double>(kept_.size() + 1) <= affordable) {
    const auto offsets = kept_.empty() ? first : offsets_of(std::ssize(kept_));
    kept_.push_back({.offsets = offsets, .moved = moved_by(runner, offsets, step_)});
  }
}

Tensor WeightDraws::offsets_of(std::int64_t number) const {
  if (number < std::ssize(kept_)) {
    return kept_[number].offsets;
  }
  auto offsets = drawn_offsets(*posterior_, selection_.count(), seed_, number, 1);
  const auto parameter_blocks = split_by_block(offsets, selection_);
  for (const auto parameter_block : still_blocks_) {
    parameter_blocks[parameter_block].zero_();
  }
  return offsets;
}

Tensors WeightDraws::moved_by(const Runner& runner, const Tensor& offsets, double step) const {
  const auto& parameters = runner.parameters();
  const auto weights = selection_.weights(parameters, runner.options().dtype().toScalarType()).add_(offsets[0], step);
  return selection_.substitutes(parameters, split_by_block(weights, selection_));
}

Tensor WeightDraws::by_autograd(Linearization::Context& context, const Tensors& inputs, Products products) const {
  const auto together = std::max<std::int64_t>(1, std::ssize(kept_));
  Tensors parts;
  Linearization::for_each(context, inputs, Linearization::Needs::gradients,
                          [&](Linearization& linearization, std::int64_t) {
                            ProductSum sum(linearization.output(), products);
                            for (std::int64_t first = 0; first < count; first += together) {
                              Tensors offsets;
                              for (auto number = first; number < std::min(count, first + together); ++number) {
                                offsets.push_back(offsets_of(number).to(context.runner.options()));
                              }
                              for (const auto& move : jacobian_times(linearization, join(offsets, 0)).unbind(3)) {
                                sum.add(move);
                              }
                            }
                            parts.push_back(sum.mean());
                          });
  return join(parts, 0);
}

Tensor WeightDraws::second_moments(const Linearization& whole, Products products) const {
  auto& context = whole.context();
  const auto& runner = context.runner;
  if (context.hooks.differentiable || runner.is_low_precision()) {
    return by_autograd(context, whole.inputs(), products);
  }
  const auto change = [&](const Tensors& moved) {
    return runner.form().to_terms(runner.run(whole.inputs(), moved)) - whole.output();
  };
  ProductSum sum(whole.output(), products);
  Tensor is_sound;
  for (std::int64_t number = 0; number < count; ++number) {
    const auto own =
        change(number < std::ssize(kept_) ? kept_[number].moved : moved_by(runner, offsets_of(number), step_));
    if (number == 0) {
      const auto size_of = [](const Tensor& values) { return values.flatten(1).norm(2, 1); };
      is_sound = size_of(own - change(moved_for_check_) / check_step) < most_disagreement * size_of(own);
    }
    sum.add(own / step_);
  }
  auto mean = sum.mean();
  const auto squares = products == Products::outer ? mean.diagonal(0, 2, 3) : mean.slice(2, 0, whole.output().size(2));
  is_sound &= squares.flatten(1).sum(1).isfinite() & outweighs_rounding(squares.sqrt() * step_, whole.output());
  const auto unsound = (~is_sound).nonzero().view(-1);
  if (unsound.numel() > 0) {
    Tensors inputs;
    for (const auto& input : whole.inputs()) {
      inputs.push_back(input.index_select(0, unsound));
    }
    mean.index_copy_(0, unsound, by_autograd(context, inputs, products));
  }
  return mean;
}

}  // namespace laplace::detail
