#include "pass/pass.h"

#include <algorithm>
#include <deque>
#include <optional>
#include <utility>

#include "core/batch.h"
#include "core/parallel.h"
#include "core/text.h"
#include "model/ops/index_check.h"

namespace laplace::detail {
namespace {

constexpr std::int64_t sample_rows = 8;
constexpr std::int64_t batches_per_worker = 4;  // between two meetings of the threads

std::int64_t rows_of(const Batch& batch) {
  return batch.inputs.tensors.front().size(0);
}

bool can_join(const Batch& a, const Batch& b) {
  const auto alike = [](const Tensor& x, const Tensor& y) {
    return x.defined() == y.defined() &&
           (!x.defined() || (x.sizes().slice(1) == y.sizes().slice(1) && x.options().type_equal(y.options()) &&
                             x.device() == y.device()));
  };
  return a.inputs.names == b.inputs.names && std::ranges::equal(a.inputs.tensors, b.inputs.tensors, alike) &&
         alike(a.targets, b.targets);
}

Batch join_batches(const std::vector<Batch>& parts) {
  auto result = parts.front();
  const auto joined = [&](const auto& pick) {
    Tensors tensors(parts.size());
    std::ranges::transform(parts, tensors.begin(), pick);
    return join(tensors, 0);
  };
  for (std::size_t i = 0; i < result.inputs.tensors.size(); ++i) {
    result.inputs.tensors[i] = joined([i](const Batch& part) { return part.inputs.tensors[i]; });
  }
  if (result.targets.defined()) {
    result.targets = joined([](const Batch& part) { return part.targets; });
  }
  return result;
}

/// Runs `work` on the slice, and says which of its rows holds an index that the network refuses.
void with_rows_named(const Slice& slice, const std::function<void()>& work) {
  try {
    work();
  } catch (const BadIndex& error) {
    const auto& [tensors, names] = slice.batch.inputs;
    const auto rows = rows_of(slice.batch);
    auto place = error.input;
    for (const auto& name : {text("x{}", error.input), error.input_name}) {
      const auto found = std::ranges::find(names, name);
      place = found != names.end() ? found - names.begin() : place;
    }
    if (place >= 0 && place < std::ssize(tensors)) {
      const auto hits = tensors[place].cpu().reshape({rows, -1}).eq(error.value).nonzero();
      if (hits.numel() > 0) {
        fail(error.code(),
             "row {} of the input '{}' has the value {} at position {}, but {}; correct or remove the row",
             slice.first_row + hits[0][0].item<std::int64_t>(), error.input_name, error.value,
             hits[0][1].item<std::int64_t>(), error.allowed);
      }
    }
    fail(error.code(), "for rows {} to {}, {}", slice.first_row, slice.first_row + rows - 1, error.what());
  }
}

class Pass {
 public:
  Pass(const Job& job, const Execution& execution, const Data::Description& description)
      : job_(job), execution_(execution), description_(description) {
    // glibc hands freed memory back, for the next batch to fault in again, until it has once seen a large block freed.
    static const bool is_primed = at::empty({31 << 20}, at::kByte).defined();
    (void)is_primed;
  }

  void add(Batch batch, bool is_last) {
    if (!job_.needs_targets) {
      batch.targets.reset();
    } else if (!batch.targets.defined()) {
      named([] { fail(ErrorCode::invalid_data, "the data has no targets; give y, or the labels"); });
    } else {
      batch.targets = batch.targets.detach().cpu();
    }
    std::int64_t rows = 0;
    named([&] { rows = count_rows(batch); });
    if (rows == 0) {
      return;
    }
    if (latest_ && !can_join(*latest_, batch)) {
      drain(/*all=*/true);
      schedule_.reset();
    }
    waiting_.push_back(batch);
    waiting_rows_ += rows;
    drain(is_last);
    if (!is_last) {  // the source may use its memory again
      latest_ = with_each(some_rows(batch, 0, 0), [](const Tensor& tensor) { return tensor.clone(); });
      if (!waiting_.empty()) {
        waiting_.back() = with_each(waiting_.back(), [](const Tensor& tensor) { return tensor.clone(); });
      }
    }
  }

  void check_header() const {
    const auto& [inputs, targets] = description_.header;
    if (job_.check_header && !inputs.tensors.empty()) {
      named([this] { job_.check_header(description_.header.inputs); });
    }
    auto tensors = inputs.tensors;
    tensors.push_back(job_.needs_targets ? targets : Tensor());
    constexpr double always_allowed = 1 << 20;
    for (const auto& tensor : tensors) {
      const auto shape = tensor.defined() && tensor.dim() > 0 ? tensor.sizes().slice(1) : at::IntArrayRef();
      const auto bytes = shape.empty() ? 0 : static_cast<double>(c10::multiply_integers(shape) * tensor.element_size());
      if (bytes > always_allowed && bytes > memory_budget(execution_, at::kCPU)) {
        fail(ErrorCode::too_large,
             "{}: one row has the shape {} and takes {}, and the memory budget is {}; check that axis 0 counts the "
             "examples, or allow more memory",
             description_.name, shape_text(shape), bytes_text(bytes), bytes_text(memory_budget(execution_, at::kCPU)));
      }
    }
  }

  std::int64_t finish() {
    drain(/*all=*/true);
    if (done_ == 0) {
      named([] { fail(ErrorCode::invalid_data, "the data has no rows"); });
    }
    return done_;
  }

 private:
  /// Says which data a complaint is about.
  void named(const std::function<void()>& work) const {
    try {
      work();
    } catch (const Error& error) {
      if (error.code() != ErrorCode::invalid_data || description_.name.empty()) {
        throw;
      }
      fail(error.code(), "{}: {}", description_.name, error.what());
    }
  }

  /// The first rows that wait.
  [[nodiscard]] Slice front(std::int64_t rows) const {
    std::vector<Batch> parts;
    for (auto batch = waiting_.begin(); rows > 0; rows -= rows_of(*batch++)) {
      parts.push_back(some_rows(*batch, 0, rows));
    }
    return {.batch = join_batches(parts), .first_row = description_.first_row + taken_};
  }

  Slice take(std::int64_t rows) {
    auto slice = front(rows);
    waiting_rows_ -= rows;
    taken_ += rows;
    for (; rows > 0 && rows >= rows_of(waiting_.front()); waiting_.pop_front()) {
      rows -= rows_of(waiting_.front());
    }
    if (rows > 0) {
      waiting_.front() = some_rows(waiting_.front(), rows, INT64_MAX);
    }
    return slice;
  }

  void drain(bool all) {
    if (!schedule_ && waiting_rows_ >= (all ? 1 : sample_rows)) {
      const auto sample = front(std::min(sample_rows, waiting_rows_));
      named([&] { with_rows_named(sample, [&] { schedule_ = job_.schedule(sample); }); });
    }
    while (schedule_ && waiting_rows_ >= (all ? 1 : schedule_->rows * schedule_->workers)) {
      const auto [rows, workers, bytes] = *schedule_;
      const auto full_rounds = std::min(waiting_rows_ / (rows * workers), workers > 1 ? batches_per_worker : 1);
      // What is left at the end is shared out evenly, in parts that are worth a thread.
      const auto count = full_rounds > 0
                             ? full_rounds * workers
                             : std::clamp(4 * waiting_rows_ / rows, (waiting_rows_ + rows - 1) / rows, workers);
      std::vector<Slice> slices;
      for (auto left = std::min(count, waiting_rows_); left > 0; --left) {
        slices.push_back(take(std::min(rows, (waiting_rows_ + left - 1) / left)));
      }
      run_round(slices, *schedule_);
    }
  }

  void run_round(std::vector<Slice>& slices, Schedule& schedule) {
    if (execution_.cancelled && execution_.cancelled()) {
      fail(ErrorCode::cancelled, "{} was cancelled after {} rows", job_.stage, done_);
    }
    // A batch always goes to the same worker, so that sums are added in the same order every time.
    const auto workers = std::min(schedule.workers, std::ssize(slices));
    std::vector<std::vector<Delivery>> deliveries(slices.size());
    std::vector<std::exception_ptr> failures(slices.size());
    std::vector schedules(workers, schedule);
    parallel_for(workers, [&](std::int64_t worker) {
      const PlainMode mode;
      for (auto i = worker; i < std::ssize(slices); i += workers) {
        slices[i].worker = worker;
        try {
          named([&] { run_within_memory(slices[i], schedules[worker], deliveries[i]); });
        } catch (...) {  // kept until the others end, so that the earliest row's failure is the one reported
          failures[i] = std::current_exception();
          return;
        }
      }
    });
    schedule = std::ranges::min(schedules, {}, &Schedule::bytes);
    for (std::size_t i = 0; i < slices.size(); ++i) {
      if (failures[i]) {
        std::rethrow_exception(failures[i]);
      }
      for (const auto& deliver : std::exchange(deliveries[i], {})) {
        if (deliver) {
          deliver();
        }
      }
    }
    done_ = taken_;
    if (execution_.on_progress) {
      execution_.on_progress({.stage = job_.stage, .rows_done = done_, .rows_total = description_.rows});
    }
    if (job_.on_rest) {
      job_.on_rest(done_);
    }
  }

  void run_within_memory(const Slice& slice, Schedule& schedule, std::vector<Delivery>& deliveries) const {
    for (std::int64_t first = 0; first < rows_of(slice.batch);) {
      const Slice part{.batch = some_rows(slice.batch, first, first + schedule.rows),
                       .first_row = slice.first_row + first,
                       .worker = slice.worker,
                       .bytes = schedule.bytes};
      try {
        with_rows_named(part, [&] { deliveries.push_back(job_.work(part)); });
        first += rows_of(part.batch);
      } catch (const c10::OutOfMemoryError&) {
        if (rows_of(part.batch) == 1 && schedule.bytes < 1 << 20) {
          throw;
        }
        schedule.rows = (rows_of(part.batch) + 1) / 2;
        schedule.bytes /= 2;
      }
    }
  }

  const Job& job_;
  const Execution& execution_;
  const Data::Description& description_;
  std::optional<Batch> latest_;  // without its rows
  std::deque<Batch> waiting_;
  std::optional<Schedule> schedule_;
  std::int64_t waiting_rows_ = 0;
  std::int64_t taken_ = 0;
  std::int64_t done_ = 0;
};

}  // namespace

Batch some_rows(const Batch& batch, std::int64_t first, std::int64_t end) {
  if (first == 0 && end >= rows_of(batch)) {
    return batch;
  }
  return with_each(batch, [&](const Tensor& tensor) { return tensor.slice(0, first, end); });
}

std::int64_t run_pass(const Data& data, const Job& job, const Execution& execution) {
  Pass pass(job, execution, data.description());
  pass.check_header();
  try {
    data.for_each([&](const Batch& batch) { pass.add(batch, /*is_last=*/false); });
    return pass.finish();
  } catch (const AuditFailure& failure) {
    if (!data.description().repeatable) {
      failure.stop("the data can be read only once");
    }
    throw;
  }
}

std::int64_t run_pass(const Batch& batch, const Job& job, const Execution& execution) {
  const Data::Description description{.rows = count_rows(batch)};
  Pass pass(job, execution, description);
  pass.add(batch, /*is_last=*/true);
  return pass.finish();
}

}  // namespace laplace::detail
