#include <algorithm>
#include <utility>

#include "posterior/mixed/mixed.h"

namespace laplace::detail {
namespace {

class MixedPosterior : public Posterior {
 public:
  struct Part {
    Shape parameter_blocks;
    std::shared_ptr<const Posterior> posterior;
  };

  MixedPosterior(std::vector<Part> parts, std::shared_ptr<const Selection> selection)
      : parts_(std::move(parts)), selection_(std::move(selection)) {}

  [[nodiscard]] at::Device device() const override { return parts_.front().posterior->device(); }

  [[nodiscard]] Tensor variance(const Jacobian& jacobian, Multipliers multipliers) const override {
    return summed([&](const Part& part) {
      return part.posterior->variance(within(jacobian, part.parameter_blocks), multipliers);
    });
  }

  [[nodiscard]] Tensor covariance(const Jacobian& jacobian, std::int64_t group, double multiplier) const override {
    return summed([&](const Part& part) {
      return part.posterior->covariance(within(jacobian, part.parameter_blocks), group, multiplier);
    });
  }

  [[nodiscard]] std::shared_ptr<const Posterior> for_multipliers(Multipliers multipliers, double bytes) const override {
    auto parts = parts_;
    for (auto& part : parts) {
      if (auto ready = part.posterior->for_multipliers(multipliers, bytes / static_cast<double>(parts.size()))) {
        part.posterior = std::move(ready);
      }
    }
    return std::make_shared<MixedPosterior>(std::move(parts), selection_);
  }

  [[nodiscard]] double column_bytes() const override {
    double bytes = 0;
    for (const auto& part : parts_) {
      bytes = std::max(bytes, part.posterior->column_bytes());
    }
    return bytes;
  }

  [[nodiscard]] bool takes_head() const override {
    return std::ranges::all_of(parts_, [](const Part& part) { return part.posterior->takes_head(); });
  }

  [[nodiscard]] Tensor head_variance(const Head& head, Multipliers multipliers) const override {
    return summed([&](const Part& part) {
      const auto own = within(head, part.parameter_blocks);
      return own ? part.posterior->head_variance(*own, multipliers) : Tensor();
    });
  }

  [[nodiscard]] Tensor head_covariance(const Head& head, double multiplier) const override {
    return summed([&](const Part& part) {
      const auto own = within(head, part.parameter_blocks);
      return own ? part.posterior->head_covariance(*own, multiplier) : Tensor();
    });
  }

  [[nodiscard]] Tensor times_root(const Tensor& noise) const override {
    return by_group(noise, &Posterior::times_root);
  }
  [[nodiscard]] Tensor solve(const Tensor& vectors) const override { return by_group(vectors, &Posterior::solve); }

  [[nodiscard]] Tensor squared_norms(const Tensor& vectors) const override {
    const auto parameter_blocks = split_by_block(vectors, *selection_);
    return summed([&](const Part& part) {
      return part.posterior->squared_norms(join(items_at(parameter_blocks, part.parameter_blocks), 1));
    });
  }

 private:
  template <typename Term>
  [[nodiscard]] Tensor summed(const Term& term) const {
    Tensor sum;
    for (const auto& part : parts_) {
      if (const auto own = term(part); own.defined()) {
        accumulate(sum, own);
      }
    }
    return sum;
  }

  [[nodiscard]] Tensor by_group(const Tensor& vectors, Tensor (Posterior::*change)(const Tensor&) const) const {
    auto parameter_blocks = split_by_block(vectors, *selection_);
    for (const auto& part : parts_) {
      const auto changed = (*part.posterior.*change)(join(items_at(parameter_blocks, part.parameter_blocks), 1));
      const auto own = split_by_block(changed, selection_->part(part.parameter_blocks));
      for (std::size_t i = 0; i < own.size(); ++i) {
        parameter_blocks[part.parameter_blocks[i]] = own[i];
      }
    }
    return join(parameter_blocks, 1);
  }

  std::vector<Part> parts_;
  std::shared_ptr<const Selection> selection_;
};

class MixedCurvature : public FittedCurvature {
 public:
  MixedCurvature(std::vector<FittedGroup> parts, std::shared_ptr<const Selection> selection)
      : parts_(std::move(parts)), selection_(std::move(selection)) {}

  [[nodiscard]] LogDet log_det(const std::vector<std::int64_t>& groups, std::span<const double> t) const override {
    const auto count = std::ssize(t);
    LogDet total{.gradient = at::zeros({count}, at::kDouble), .hessian = at::zeros({count, count}, at::kDouble)};
    for (const auto& part : parts_) {
      Shape present;  // the groups of priors that this part has, which it numbers from 0
      Shape own_groups;
      for (const auto group : items_at(groups, part.parameter_blocks)) {
        if (present.empty() || present.back() != group) {
          present.push_back(group);
        }
        own_groups.push_back(std::ssize(present) - 1);
      }
      const auto own = part.curvature->log_det(own_groups, items_at(std::vector(t.begin(), t.end()), present));
      const auto places = at::tensor(present);
      total.value += own.value;
      total.gradient.index_add_(0, places, own.gradient);
      total.hessian.view(-1).index_add_(0, (places.unsqueeze(1) * count + places).flatten(), own.hessian.flatten());
    }
    return total;
  }

  [[nodiscard]] double log_det(const Precision& prior, double scale) const override {
    double sum = 0;
    for (const auto& part : parts_) {
      sum += part.curvature->log_det(prior_of(part, prior), scale);
    }
    return sum;
  }

  [[nodiscard]] std::shared_ptr<const Posterior> posterior(const Precision& prior, double scale,
                                                           at::TensorOptions options) const override {
    std::vector<MixedPosterior::Part> parts;
    parts.reserve(parts_.size());
    for (const auto& part : parts_) {
      parts.push_back({.parameter_blocks = part.parameter_blocks,
                       .posterior = part.curvature->posterior(prior_of(part, prior), scale, options)});
    }
    return std::make_shared<MixedPosterior>(std::move(parts), selection_);
  }

  [[nodiscard]] Tensor eigenvalues() const override {
    Tensors values;
    for (const auto& part : parts_) {
      values.push_back(part.curvature->eigenvalues());
    }
    return at::cat(values);
  }

  [[nodiscard]] double rounding() const override {
    double largest = 0;
    for (const auto& part : parts_) {
      largest = std::max(largest, part.curvature->rounding());
    }
    return largest;
  }

  [[nodiscard]] Record store() const override {
    Record record;
    for (std::size_t i = 0; i < parts_.size(); ++i) {
      record.put_part(std::to_string(i), parts_[i].curvature->store());
    }
    return record;
  }

  void add_to(CurvatureSums& sums) const override {
    for (std::size_t i = 0; i < parts_.size(); ++i) {
      parts_[i].curvature->add_to(*sums.as<MixedSums>().groups[i]);
    }
  }

 private:
  [[nodiscard]] Precision prior_of(const FittedGroup& part, const Precision& prior) const {
    return {.per_block = items_at(prior.per_block, part.parameter_blocks),
            .per_weight = prior.per_weight.defined()
                              ? at::cat(items_at(prior.by_block(*selection_), part.parameter_blocks))
                              : Tensor()};
  }

  std::vector<FittedGroup> parts_;
  std::shared_ptr<const Selection> selection_;
};

}  // namespace

std::shared_ptr<const FittedCurvature> mixed_curvature(std::vector<FittedGroup> groups,
                                                       std::shared_ptr<const Selection> selection) {
  return std::make_shared<MixedCurvature>(std::move(groups), std::move(selection));
}

}  // namespace laplace::detail
