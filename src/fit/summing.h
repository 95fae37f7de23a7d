#pragma once

#include <optional>
#include <vector>

#include "fit/checks/finite_watch.h"
#include "fit/fit.h"
#include "likelihood/loss.h"
#include "pass/pass.h"

namespace laplace::detail {

/// The device ran out of memory when part of a batch was already in the sums.
struct SpoiledSums {
  std::int64_t rows;
};

/// The workers of one pass of a fit. Their sums are "rows", "beyond_probabilities", "totals/…" and "curvature/…".
class Summing {
 public:
  struct Task {
    const Runner& runner;
    const Fit& fit;
    const Options& options;
    const Fitter* fitter;  ///< Null for the totals alone.
    const Demand& demand;
    std::int64_t earlier_rows;                          ///< Of the fit that these rows are added to.
    const std::vector<std::shared_ptr<Audit>>& audits;  ///< One for each worker.
  };

  explicit Summing(const Task& task);

  /// On the slice's own thread. Throws SpoiledSums, and as Job::work may.
  void add(const Slice& slice);
  /// Adds all that came since the last call to `sums`.
  void empty_into(Record& sums);

 private:
  struct Worker {
    Linearization::Context context;
    std::unique_ptr<Estimator> estimator{};
    std::int64_t rows = 0;
    Totals totals{};
    Tensor beyond_probabilities{};  ///< Above 0 once a classifier has had an output outside [0, 1].
    FiniteWatch watch{};
  };

  Task task_;
  Tensor precisions_;
  std::vector<std::optional<Worker>> workers_;
};

/// Whether Options::fast would pull back one random sum of an example's cotangents in place of them all.
bool can_sample_root(const Options& options);
inline bool samples_root(const Options& options) {
  return options.fast && can_sample_root(options);
}

/// What weighs a regression's squared errors; undefined for nothing.
inline Tensor precisions_of(const Fit& fit) {
  return fit.noise_ratios.defined() ? fit.noise_ratios.pow(-2) : Tensor();
}

/// Floating-point sums become float64 on the CPU, so that adding many loses nothing.
Record widened(const Record& sums);

}  // namespace laplace::detail
