#pragma once

#include <laplace/data.h>

#include <cstdint>
#include <deque>
#include <optional>

namespace laplace::detail {

/// Rows of one shape that have been read and not yet processed. They come in the source's batches, and leave in batches
/// of any size.
class RowQueue {
 public:
  [[nodiscard]] std::int64_t rows() const { return rows_; }
  /// Whether `batch` has the names, types and example shapes of the batch that was pushed last, if there was one.
  [[nodiscard]] bool accepts(const Batch& batch) const;

  /// Appends a batch, without copying it.
  void push(const Batch& batch);
  /// Copies what is left of the batch that was pushed last, whose source may now use its memory again.
  void copy_last();

  /// The first `count` rows, which stay in the queue.
  [[nodiscard]] Batch front(std::int64_t count) const;
  /// Removes the first `count` rows.
  void pop(std::int64_t count);

 private:
  std::deque<Batch> batches_;
  std::optional<Batch> latest_;  // the batch that was pushed last, without its rows
  std::int64_t rows_ = 0;
};

/// Views of rows [first, end) of the batch's inputs and targets. `end` may exceed the number of rows.
Batch some_rows(const Batch& batch, std::int64_t first, std::int64_t end);

inline std::int64_t rows_of(const Batch& batch) {
  return batch.inputs.tensors.front().size(0);
}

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

}  // namespace laplace::detail
