#include "predictive/scorer.h"

#include <algorithm>
#include <cmath>

#include "core/text.h"
#include "predictive/links.h"

namespace laplace::detail {
namespace {

constexpr std::int64_t confidence_bins = 15;
constexpr std::size_t most_points = 1 << 15;

/// 0.05, 0.10, ..., 0.95.
Tensor interval_levels() {
  return at::arange(1, 20, at::kDouble) / 20;
}

Tensor bin_of(const Tensor& confidence) {
  return ((confidence * confidence_bins).ceil_() - 1).clamp_(0, confidence_bins - 1).to(at::kLong);
}

Curve bin_shares(const Tensor& counts) {
  const auto shares = to_vector<double>(counts / counts.sum());
  return {.x = to_vector<double>((at::arange(confidence_bins, at::kDouble) + 0.5) / confidence_bins),
          .y = shares,
          .weight = shares};
}

}  // namespace

void DoubtRanking::add_familiar(std::span<const double> doubts) {
  for (const auto doubt : doubts) {
    if (familiar_.size() == most_kept_ && seen_ % stride_ == 0) {  // an odd stride does not lock on to alternating rows
      for (std::size_t kept = 0; 3 * kept < most_kept_; ++kept) {
        familiar_[kept] = familiar_[3 * kept];
      }
      familiar_.resize((most_kept_ + 2) / 3);
      stride_ *= 3;
    }
    if (seen_++ % stride_ == 0) {
      familiar_.push_back(doubt);
    }
  }
}

void DoubtRanking::add_unfamiliar(std::span<const double> doubts) {
  if (unfamiliar_ == 0) {
    std::ranges::sort(familiar_);
  }
  for (const auto doubt : doubts) {
    const auto ties = std::ranges::equal_range(familiar_, doubt);
    wins_ += static_cast<double>(ties.begin() - familiar_.begin()) + (0.5 * static_cast<double>(ties.size()));
  }
  unfamiliar_ += static_cast<double>(doubts.size());
}

std::optional<double> DoubtRanking::area_under_roc() const {
  return unfamiliar_ > 0 ? std::optional(wins_ / static_cast<double>(familiar_.size()) / unfamiliar_) : std::nullopt;
}

Scorer::Scorer(Likelihood likelihood, double ranking_bytes)
    : likelihood_(likelihood),
      bins_(at::zeros({3, confidence_bins}, at::kDouble)),
      unfamiliar_bins_(at::zeros({confidence_bins}, at::kDouble)),
      covered_(at::zeros_like(interval_levels())),
      ranks_(ranking_bytes > 0),
      ranking_(static_cast<std::size_t>(std::max(ranking_bytes / sizeof(double), 1e4))) {}

void Scorer::add(const Forecast& forecast, const Targets& targets) {
  const auto nll = term_nll(likelihood_, forecast, targets);
  nll_ += nll.sum().item<double>();
  terms_ += targets.kept.defined() ? targets.kept.sum().item<double>() : static_cast<double>(nll.numel());
  if (has_classes(likelihood_)) {
    add_classes(forecast, targets);
  } else if (has_noise(likelihood_)) {
    add_regression(forecast, targets);
  }
  if (ranks_) {
    ranking_.add_familiar(example_doubts(forecast));
  }
}

void Scorer::add_classes(const Forecast& forecast, const Targets& targets) {
  const auto probs = probabilities(likelihood_, forecast.values);
  const bool binary = has_independent_labels(likelihood_);
  const auto labels = binary ? targets.values : targets.values.unsqueeze(2);
  const auto kept = [&](const Tensor& values) {
    return targets.mask.defined() ? values.masked_select(targets.mask > 0) : values.flatten();
  };
  const auto confidence = kept(confidence_of(likelihood_, probs));
  const auto hits =
      kept(binary ? (probs > 0.5) == (labels > 0.5) : probs.argmax(2, /*keepdim=*/true) == labels).to(at::kDouble);
  squared_error_ +=
      kept((probs - (binary ? labels : at::zeros_like(probs).scatter_(2, labels, 1))).square()).sum().item<double>();
  values_ += static_cast<double>(hits.numel());
  bins_.index_add_(1, bin_of(confidence), at::stack({at::ones_like(hits), confidence, hits}));
  add_points(-confidence, 1 - hits);
}

void Scorer::add_regression(const Forecast& forecast, const Targets& targets) {
  const auto errors = (forecast.values - targets.values).square().flatten();
  const auto variance = forecast.variance.flatten();
  squared_error_ += errors.sum().item<double>();
  values_ += static_cast<double>(errors.numel());
  const auto least_level = (errors / variance / 2).sqrt_().erf_();  // of an interval that holds the target
  covered_ += (least_level.unsqueeze(1) <= interval_levels()).sum(0);
  add_points(variance, errors);
}

void Scorer::add_unfamiliar(const Forecast& forecast) {
  if (has_classes(likelihood_)) {
    const auto confidence = confidence_of(likelihood_, probabilities(likelihood_, forecast.values)).flatten();
    unfamiliar_bins_.index_add_(0, bin_of(confidence), at::ones_like(confidence));
  }
  ranking_.add_unfamiliar(example_doubts(forecast));
}

std::vector<double> Scorer::example_doubts(const Forecast& forecast) const {
  const auto each = has_classes(likelihood_) ? entropy_of(likelihood_, probabilities(likelihood_, forecast.values))
                                             : forecast.variance;
  return to_vector<double>(each.flatten(1).mean(1));
}

void Scorer::add_points(const Tensor& doubts, const Tensor& errors) {
  const auto x = to_vector<double>(doubts);
  const auto y = to_vector<double>(errors);
  for (std::size_t i = 0; i < x.size(); ++i) {
    if (points_seen_++ % stride_ == 0) {
      points_.emplace_back(x[i], y[i]);
    }
    if (points_.size() == 3 * most_points) {  // an odd stride does not lock on to the rows of an image
      for (std::size_t kept = 0; kept < most_points; ++kept) {
        points_[kept] = points_[3 * kept];
      }
      points_.resize(most_points);
      stride_ *= 3;
    }
  }
}

void Scorer::draw_errors(Scores& scores) const {
  auto points = points_;
  std::ranges::stable_sort(points, {}, &std::pair<double, double>::first);
  const bool regression = has_noise(likelihood_);
  const auto all = static_cast<double>(points.size());
  const auto steps = std::min<std::size_t>(20, points.size());
  double total = 0;
  for (std::size_t step = 0, next = 0; step < steps; ++step) {
    const auto end = points.size() * (step + 1) / steps;
    const auto size = static_cast<double>(end - next);
    double doubt = 0;
    double error = 0;
    for (; next < end; ++next) {
      doubt += points[next].first;
      error += points[next].second;
    }
    total += error;
    const auto mean = total / static_cast<double>(end);
    scores.error_by_coverage.x.push_back(static_cast<double>(end) / all);
    scores.error_by_coverage.y.push_back(regression ? std::sqrt(mean) : mean);
    if (regression) {
      scores.error_by_deviation.x.push_back(std::sqrt(doubt / size));
      scores.error_by_deviation.y.push_back(std::sqrt(error / size));
      scores.error_by_deviation.weight.push_back(size / all);
    }
  }
}

Scores Scorer::finish() const {
  if (terms_ == 0) {
    fail(ErrorCode::invalid_data, "every target is {}, so there is nothing to score", ignored_label);
  }
  Scores scores{.nll = nll_ / terms_};
  if (has_noise(likelihood_)) {
    scores.rmse = std::sqrt(squared_error_ / values_);
    scores.coverage_by_level = {.x = to_vector<double>(interval_levels()), .y = to_vector<double>(covered_ / values_)};
    scores.coverage_95 = scores.coverage_by_level.y.back();
  } else if (has_classes(likelihood_)) {
    const auto filled = bins_.index_select(1, bins_[0].nonzero().view(-1));
    scores.accuracy = bins_[2].sum().item<double>() / values_;
    scores.ece = (bins_[2] - bins_[1]).abs().sum().item<double>() / values_;
    scores.brier = squared_error_ / terms_;
    scores.reliability = {.x = to_vector<double>(filled[1] / filled[0]),
                          .y = to_vector<double>(filled[2] / filled[0]),
                          .weight = to_vector<double>(filled[0] / values_)};
    scores.confidence = bin_shares(bins_[0]);
  }
  draw_errors(scores);
  scores.auroc = ranking_.area_under_roc();
  if (scores.auroc) {
    scores.unfamiliar_confidence = has_classes(likelihood_) ? bin_shares(unfamiliar_bins_) : Curve();
  }
  return scores;
}

}  // namespace laplace::detail
