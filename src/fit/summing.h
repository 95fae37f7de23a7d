#pragma once

#include <optional>
#include <vector>

#include "fit/checks/finite_watch.h"
#include "fit/fit.h"
#include "fit/records/pass_sums.h"
#include "likelihood/loss.h"
#include "pass/pass.h"

namespace laplace::detail {

/// Thrown when the device runs out of memory with part of a batch already added to the sums. The driver then repeats
/// the pass with smaller batches.
struct SpoiledSums {
  std::int64_t rows;  ///< Size of the batch that failed.
};

/// The per-batch work of one pass of a fit: it runs the network, evaluates the loss, and hands the batch to an
/// Estimator. Each worker thread has sums of its own.
class Summing {
 public:
  /// What a pass computes. All that it refers to must outlive the Summing.
  struct Task {
    const Runner& runner;
    const Fit& fit;
    const Options& options;
    const Fitter* fitter;  ///< Null in a pass that sums only the totals.
    const Demand& demand;
    /// In an update, the number of rows already fitted; otherwise 0. It offsets the row numbers that key random draws.
    std::int64_t earlier_rows;
    const std::vector<std::shared_ptr<Audit>>& audits;  ///< One for each worker.
  };

  explicit Summing(const Task& task);

  /// Adds a batch to the sums of Slice::worker. Calls for different workers may run at once. If memory runs out, it
  /// throws c10::OutOfMemoryError while the batch can still be retried, and SpoiledSums once it cannot.
  void add(const Slice& slice);
  /// Adds every worker's partial sums to `sums`, and resets the workers. No `add` may be running. Throws invalid_data
  /// if an input or an output was not finite.
  void empty_into(PassSums& sums);

 private:
  struct Worker {
    Linearization::Context context;
    PassSums sums{};
    std::unique_ptr<Estimator> estimator{};  ///< Adds to `sums.curvature`.
    Tensor beyond_probabilities{};           ///< Above 0 once a classifier has had an output outside [0, 1].
    FiniteWatch watch{};
  };

  Task task_;
  Tensor precisions_;
  std::vector<std::optional<Worker>> workers_;
};

/// Whether the curvature and the structure allow a fast fit to backpropagate, for each example, one random combination
/// of the root's vectors in place of all of them (Martens, Sutskever and Swersky, 2012).
bool can_sample_root(const Options& options);
inline bool samples_root(const Options& options) {
  return options.fast && can_sample_root(options);
}

/// Weight of each output's squared error, 1 / noise_ratios²: [C]. Undefined if all outputs have one noise level.
inline Tensor precisions_of(const Fit& fit) {
  return fit.noise_ratios.defined() ? fit.noise_ratios.pow(-2) : Tensor();
}

}  // namespace laplace::detail
