#include <algorithm>
#include <utility>

#include "posterior/mixed/mixed.h"

namespace laplace::detail {
namespace {

class MixedEstimator : public Estimator {
 public:
  struct Part {
    std::size_t number;
    const Shape& pieces;
    std::unique_ptr<Estimator> estimator;
  };

  explicit MixedEstimator(std::vector<Part> parts) : parts_(std::move(parts)) {}

  void add(const Jacobian& jacobian) override {
    for (const auto& part : parts_) {
      part.estimator->add(within(jacobian, part.pieces));
    }
  }

  void add_head(const Head& head, const Cotangents& root) override {
    for (const auto& part : parts_) {
      if (const auto own = within(head, part.pieces)) {
        part.estimator->add_head(*own, root);
      }
    }
  }

  Record take_sums() override {
    Record sums;
    for (const auto& part : parts_) {
      sums.put_part(std::to_string(part.number), part.estimator->take_sums());
    }
    return sums;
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
      results_.push_back({.pieces = group.pieces, .curvature = nullptr});
    }
  }

  [[nodiscard]] std::unique_ptr<Estimator> estimator() const override {
    std::vector<MixedEstimator::Part> parts;
    for (std::size_t i = 0; i < groups_.size(); ++i) {
      if (!results_[i].curvature) {
        parts.push_back({.number = i, .pieces = groups_[i].pieces, .estimator = fitters_[i]->estimator()});
      }
    }
    return std::make_unique<MixedEstimator>(std::move(parts));
  }

  std::shared_ptr<const FittedCurvature> end_pass(Record sums, Notes& notes) override {
    for (std::size_t i = 0; i < groups_.size(); ++i) {
      if (!results_[i].curvature) {
        results_[i].curvature = fitters_[i]->end_pass(sums.take_part(std::to_string(i)), notes);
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

Jacobian within(Jacobian jacobian, const Shape& pieces) {
  jacobian.blocks = items_at(jacobian.blocks, pieces);
  return jacobian;
}

std::optional<Head> within(Head head, const Shape& pieces) {
  for (auto* piece : {&head.weight, &head.bias}) {
    const auto found = std::ranges::find(pieces, *piece);
    *piece = found == pieces.end() ? -1 : found - pieces.begin();
  }
  return head.weight >= 0 || head.bias >= 0 ? std::optional(head) : std::nullopt;
}

std::unique_ptr<Fitter> mixed_fitter(const std::vector<Group>& groups, const FitSetup& setup) {
  return std::make_unique<MixedFitter>(groups, setup);
}

}  // namespace laplace::detail
