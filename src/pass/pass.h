#pragma once

#include <laplace/data.h>
#include <laplace/options.h>

#include <cstddef>
#include <cstdint>
#include <functional>
#include <string_view>

#include "pass/loop.h"
#include "pass/row_queue.h"
#include "pass/schedule.h"

namespace laplace::detail {

/// One regrouped batch, as handed to a worker thread.
struct Slice {
  Batch batch{};               ///< Targets are on the CPU, and undefined unless the pass needs them.
  std::int64_t first_row = 0;  ///< Row number of the batch's first example in the whole dataset.
  std::size_t worker = 0;      ///< Index of the worker. No two slices with the same index run at once.
  double bytes = 0;            ///< Memory that the worker may use for backpropagated gradients; see Schedule::bytes.
};

/// The part of a batch's work that must run on the calling thread and in row order, such as handing over results. May
/// be empty.
using Delivery = std::function<void()>;

/// One reading of a data set, for a fit, a tuning, a prediction or an evaluation. It regroups the source's batches to
/// the size that the caller asks for, spreads them over threads, reports progress, and names the data and the row in
/// errors. The caller pulls the rows in a loop of this form, and gives that loop to `read`:
///
///   Loop count(Pass& pass) {
///     while (co_await pass.has_rows()) {               // once for each run of examples of one shape
///       auto schedule = plan(pass.sample());
///       while (co_await pass.has_round(schedule)) {
///         pass.run_round(schedule, work);              // a few batches for each thread
///       }
///     }
///   }
class Pass {
 public:
  /// Processes one batch, possibly on several threads at once. If it throws c10::OutOfMemoryError it is called again
  /// with half the rows, so it must then have changed nothing, or else throw another exception.
  using Work = std::function<Delivery(const Slice& slice)>;

  /// What `co_await` waits on. It gives whether there are rows to take.
  struct Wait {
    [[nodiscard]] bool await_ready() const { return pass->can_go_on(); }
    static void await_suspend(std::coroutine_handle<> /*loop*/) {}
    [[nodiscard]] bool await_resume() const { return pass->queue_.rows() > 0; }

    const Pass* pass;
  };

  /// `stage` names the pass in progress reports and messages, such as "fit". All arguments must outlive this object.
  Pass(std::string_view stage, const Data::Description& data, bool needs_targets, const Execution& execution);

  /// Runs `loop`, and reads the batches of `data` as it asks for them. Throws invalid_data, prefixed with the data's
  /// name; too_large if one row exceeds the memory budget; cancelled; or what the loop or the source throws.
  void read(const Data& data, const Loop& loop);
  /// Runs `loop` on a batch that is already in memory, as if it were a whole data set.
  void read(const Batch& batch, const Loop& loop);

  /// Waits for enough rows to make a sample. It gives false at the end of the data.
  Wait has_rows();
  /// Waits for a batch for each of the schedule's workers. It gives false once no row of the sample's shape is left.
  Wait has_round(const Schedule& schedule);

  /// Up to 8 of the next rows, to choose a Schedule from. They are still part of the next round.
  [[nodiscard]] Slice sample() const;
  /// Takes the rows that has_round waited for, runs `work` on each batch of them, and then runs the deliveries. It
  /// shrinks `schedule` if memory ran out.
  void run_round(Schedule& schedule, const Work& work);
  [[nodiscard]] std::int64_t rows_done() const { return rows_done_; }

  /// Runs `work`, and adds the data's name to an invalid_data error from it. If the network refused an index and
  /// `slice` is given, the error also names the row that holds it.
  void naming_errors(const std::function<void()>& work, const Slice* slice = nullptr) const;

 private:
  [[nodiscard]] bool can_go_on() const;
  void check_row_size() const;
  /// Checks a batch and queues it. Returns false if it has no rows.
  bool add(Batch batch, const Loop& loop);
  void finish(const Loop& loop);
  [[nodiscard]] std::vector<Slice> take_round(const Schedule& schedule);
  void run_within_memory(const Slice& slice, Schedule& schedule, const Work& work,
                         std::vector<Delivery>& deliveries) const;

  std::string_view stage_;
  const Data::Description& data_;
  bool needs_targets_;
  const Execution& execution_;
  RowQueue queue_;
  std::int64_t rows_wanted_ = 0;  // by the loop, before it can go on
  bool is_within_shape_ = false;  // the loop waits for a round, and so must be told when the shape ends
  bool has_shape_ended_ = false;  // no more rows will join those in the queue
  bool has_data_ended_ = false;
  std::int64_t rows_done_ = 0;
};

}  // namespace laplace::detail
