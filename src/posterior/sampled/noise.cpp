#include <cmath>
#include <utility>

#include "posterior/sampled/sampled.h"

namespace laplace::detail {
namespace {

class NoiseEstimator : public Estimator {
 public:
  NoiseEstimator(const FitSetup& setup, const Fitter& rough, NoiseSums& sums)
      : setup_(setup), rough_(rough.estimator(*sums.rough)), sum_(sums.noise) {}

  void add_batch(const FitBatch& batch) override {
    const auto sums =
        batch.root.random_sums({.seed = setup_.seed, .stream = Stream::data_noise}, batch.first_row, setup_.size);
    const auto& sum = sum_.next();
    std::int64_t column = 0;
    batch.linearization.pull_back(sums, [&](const Jacobian& jacobian) {
      batch.has_added = true;
      rough_->add(jacobian);
      sum.narrow(0, std::exchange(column, column + jacobian.columns), jacobian.columns)
          .add_(jacobian.column_sums(), std::sqrt(setup_.size));
    });
  }

  void finish() override { rough_->finish(); }

 private:
  const FitSetup& setup_;
  std::unique_ptr<Estimator> rough_;
  RunningSum& sum_;
};

}  // namespace

NoiseSums::NoiseSums(const FitSetup& setup, const Fitter& rough_fitter)
    : noise({setup.size, setup.selection->count()}, setup.options), rough(rough_fitter.empty_sums()) {}

void NoiseSums::for_each(const Visit& visit) {
  visit("noise", noise);
  rough->for_each([&](const std::string& name, RunningSum& sum) { visit("rough/" + name, sum); });
}

std::unique_ptr<Estimator> noise_estimator(const FitSetup& setup, const Fitter& rough_fitter, NoiseSums& sums) {
  return std::make_unique<NoiseEstimator>(setup, rough_fitter, sums);
}

}  // namespace laplace::detail
