#pragma once

#include <laplace/data.h>
#include <laplace/options.h>

#include <cstddef>
#include <cstdint>
#include <functional>
#include <string_view>

#include "pass/schedule.h"

/// The one loop over a dataset, used for fitting, tuning, prediction and evaluation. The caller describes its work as a
/// Job. run_pass regroups the source's batches to the size that the job asks for, and spreads them over threads.
namespace laplace::detail {

/// One regrouped batch, as handed to a worker thread.
struct Slice {
  Batch batch{};               ///< Targets are on the CPU, and undefined unless Job::needs_targets is set.
  std::int64_t first_row = 0;  ///< Row number of the batch's first example in the whole dataset.
  std::size_t worker = 0;      ///< Index of the worker. No two slices with the same index run at once.
  double bytes = 0;            ///< Memory that the worker may use for backpropagated gradients; see Schedule::bytes.
};

/// The part of a batch's work that must run on the calling thread and in row order, such as handing over results. May
/// be empty.
using Delivery = std::function<void()>;

/// The callbacks that make up one pass over the data.
struct Job {
  std::string_view stage;  ///< Names the pass in progress reports and messages, such as "fit".
  bool needs_targets = false;
  /// Checks the input shapes in Data::Description::header, if there is one, before any row is read. May be empty.
  std::function<void(const Inputs& header)> check_header{};
  /// Chooses the batch size from a sample of up to 8 rows. Called again whenever the examples change shape or type.
  std::function<Schedule(const Slice& sample)> schedule{};
  /// Processes one batch, possibly on several threads at once. If it throws c10::OutOfMemoryError it is called again
  /// with half the rows, so it must then have changed nothing, or else throw another exception.
  std::function<Delivery(const Slice& slice)> work{};
  /// Called on the calling thread between rounds of batches, when no worker is running and every Delivery has run. Gets
  /// the number of rows that are done. May be empty.
  std::function<void(std::int64_t)> on_rest{};
};

/// Views of rows [first, end) of the batch's inputs and targets. `end` may exceed the number of rows.
Batch some_rows(const Batch& batch, std::int64_t first, std::int64_t end);

/// A batch with `change` applied to each of its tensors.
template <typename Change>
Batch with_each(Batch batch, const Change& change) {
  for (auto& tensor : batch.inputs.tensors) {
    tensor = change(tensor);
  }
  if (batch.targets.defined()) {
    batch.targets = change(batch.targets);
  }
  return batch;
}

/// Reads `data` once and runs `job` on every row, with progress reports. Returns the number of rows. Throws
/// invalid_data, prefixed with the data's name; too_large if one row exceeds the memory budget; cancelled; or what the
/// job throws.
std::int64_t run_pass(const Data& data, const Job& job, const Execution& execution);

/// Runs `job` on every row of a batch that is already in memory, as if it were a whole dataset.
std::int64_t run_pass(const Batch& batch, const Job& job, const Execution& execution);

}  // namespace laplace::detail
