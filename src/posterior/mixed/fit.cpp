#include <algorithm>
#include <utility>

#include "posterior/mixed/mixed.h"

namespace laplace::detail {
namespace {

class MixedEstimator : public Estimator {
 public:
  struct Part {
    const Shape& parameter_blocks;
    std::unique_ptr<Estimator> estimator;
  };

  explicit MixedEstimator(std::vector<Part> parts) : parts_(std::move(parts)) {}

  void add(const Jacobian& jacobian) override {
    for (const auto& part : parts_) {
      part.estimator->add(within(jacobian, part.parameter_blocks));
    }
  }

  void add_head(const Head& head, const Cotangents& root) override {
    for (const auto& part : parts_) {
      if (const auto own = within(head, part.parameter_blocks)) {
        part.estimator->add_head(*own, root);
      }
    }
  }

  void finish() override {
    for (const auto& part : parts_) {
      part.estimator->finish();
    }
  }

 private:
  std::vector<Part> parts_;
};

/// A group that is done sits out the passes that others still need.
class MixedFitter : public Fitter {
 public:
  MixedFitter(const std::vector<Group>& groups, const FitSetup& setup) : groups_(groups), selection_(setup.selection) {
    for (const auto& group : groups) {
      const auto own = group.setup_within(setup);
      selections_.push_back(own.selection);
      fitters_.push_back(group.kind->fitter(own));
      results_.push_back({.parameter_blocks = group.parameter_blocks, .curvature = nullptr});
    }
  }

  [[nodiscard]] std::unique_ptr<CurvatureSums> empty_sums() const override {
    auto sums = std::make_unique<MixedSums>();
    for (std::size_t i = 0; i < groups_.size(); ++i) {
      sums->groups.push_back(results_[i].curvature ? nullptr : fitters_[i]->empty_sums());
    }
    return sums;
  }

  [[nodiscard]] std::unique_ptr<Estimator> estimator(CurvatureSums& sums) const override {
    std::vector<MixedEstimator::Part> parts;
    for (std::size_t i = 0; i < groups_.size(); ++i) {
      if (const auto& own = sums.as<MixedSums>().groups[i]) {
        parts.push_back({.parameter_blocks = groups_[i].parameter_blocks, .estimator = fitters_[i]->estimator(*own)});
      }
    }
    return std::make_unique<MixedEstimator>(std::move(parts));
  }

  std::shared_ptr<const FittedCurvature> end_pass(CurvatureSums& sums, Notes& notes) override {
    for (std::size_t i = 0; i < groups_.size(); ++i) {
      if (const auto& own = sums.as<MixedSums>().groups[i]) {
        results_[i].curvature = fitters_[i]->end_pass(*own, notes);
      }
    }
    const bool is_done =
        std::ranges::all_of(results_, [](const FittedGroup& group) { return group.curvature != nullptr; });
    return is_done ? mixed_curvature(results_, selection_) : nullptr;
  }

  [[nodiscard]] Record state() const override {
    Record record;
    for (std::size_t i = 0; i < groups_.size(); ++i) {
      const auto& done = results_[i].curvature;
      record.put_part(text("{}/{}", i, done ? "done" : "state"), done ? done->store() : fitters_[i]->state());
    }
    return record;
  }

  void restore(const Record& state) override {
    for (std::size_t i = 0; i < groups_.size(); ++i) {
      if (const auto done = state.part(text("{}/done", i)); done.values().empty()) {
        fitters_[i]->restore(state.part(text("{}/state", i)));
      } else {
        results_[i].curvature = groups_[i].kind->read(done, selections_[i]);
      }
    }
  }

 private:
  std::vector<Group> groups_;
  std::shared_ptr<const Selection> selection_;
  std::vector<std::shared_ptr<const Selection>> selections_;
  std::vector<std::unique_ptr<Fitter>> fitters_;
  std::vector<FittedGroup> results_;
};

}  // namespace

void MixedSums::for_each(const Visit& visit) {
  for (std::size_t i = 0; i < groups.size(); ++i) {
    if (groups[i]) {
      groups[i]->for_each([&](const std::string& name, RunningSum& sum) { visit(text("{}/{}", i, name), sum); });
    }
  }
}

Jacobian within(Jacobian jacobian, const Shape& parameter_blocks) {
  jacobian.blocks = items_at(jacobian.blocks, parameter_blocks);
  return jacobian;
}

std::optional<Head> within(Head head, const Shape& parameter_blocks) {
  for (auto* parameter_block : {&head.weight, &head.bias}) {
    const auto found = std::ranges::find(parameter_blocks, *parameter_block);
    *parameter_block = found == parameter_blocks.end() ? -1 : found - parameter_blocks.begin();
  }
  return head.weight >= 0 || head.bias >= 0 ? std::optional(head) : std::nullopt;
}

std::unique_ptr<Fitter> mixed_fitter(const std::vector<Group>& groups, const FitSetup& setup) {
  return std::make_unique<MixedFitter>(groups, setup);
}

}  // namespace laplace::detail
