#pragma once

#include <laplace/data.h>
#include <laplace/options.h>

#include <cstddef>
#include <cstdint>
#include <functional>
#include <string_view>

#include "pass/schedule.h"

namespace laplace::detail {

/// One batch, as a worker gets it.
struct Slice {
  Batch batch{};  ///< Its targets are on the CPU.
  std::int64_t first_row = 0;
  std::size_t worker = 0;
  double bytes = 0;  ///< Schedule::bytes.
};

/// What is left to do for a batch on the calling thread, in the order of the rows. May be empty.
using Delivery = std::function<void()>;

/// What a pass over the data does.
struct Job {
  std::string_view stage;
  bool needs_targets = false;
  /// Gets the inputs of Data::Description::header, if it has any, before a row is read. May be empty.
  std::function<void(const Inputs& header)> check_header{};
  /// Gets the first few rows of each run of examples of one shape.
  std::function<Schedule(const Slice& sample)> schedule{};
  /// Runs on several threads, each with its own Slice::worker. If it runs out of device memory it is called again with
  /// half the rows, so it must then leave no trace, or throw something else.
  std::function<Delivery(const Slice& slice)> work{};
  /// Runs on the calling thread whenever no work is under way, and all so far has been delivered. Gets the number of
  /// rows that are done. May be empty.
  std::function<void(std::int64_t)> on_rest{};
};

/// Rows [first, end) of each of its tensors.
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

/// Regroups the data into the job's batches, runs them, and reports progress. Returns the number of rows.
/// Throws invalid_data, with the data's name, or cancelled.
std::int64_t run_pass(const Data& data, const Job& job, const Execution& execution);

/// The same for one batch in memory.
std::int64_t run_pass(const Batch& batch, const Job& job, const Execution& execution);

}  // namespace laplace::detail
