#include <cmath>
#include <utility>

#include "posterior/running_sum.h"
#include "posterior/sampled/sampled.h"

namespace laplace::detail {
namespace {

class NoiseEstimator : public Estimator {
 public:
  NoiseEstimator(const FitSetup& setup, std::unique_ptr<Estimator> rough)
      : setup_(setup), rough_(std::move(rough)), sum_({setup.size, setup.selection->count()}, setup.options) {}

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

  Record take_sums() override {
    Record sums;
    sums.put_part("rough", rough_->take_sums());
    sums.put("noise", sum_.take());
    return sums;
  }

 private:
  const FitSetup& setup_;
  std::unique_ptr<Estimator> rough_;
  RunningSum sum_;
};

}  // namespace

std::unique_ptr<Estimator> noise_estimator(const FitSetup& setup, std::unique_ptr<Estimator> rough) {
  return std::make_unique<NoiseEstimator>(setup, std::move(rough));
}

}  // namespace laplace::detail
