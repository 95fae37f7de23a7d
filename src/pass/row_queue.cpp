#include "pass/row_queue.h"

#include <algorithm>

#include "core/ops.h"

namespace laplace::detail {
namespace {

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

Batch copy_of(const Batch& batch) {
  return with_each(batch, [](const Tensor& tensor) { return tensor.clone(); });
}

}  // namespace

bool RowQueue::accepts(const Batch& batch) const {
  const auto alike = [](const Tensor& x, const Tensor& y) {
    return x.defined() == y.defined() &&
           (!x.defined() || (x.sizes().slice(1) == y.sizes().slice(1) && x.options().type_equal(y.options()) &&
                             x.device() == y.device()));
  };
  return !latest_ || (latest_->inputs.names == batch.inputs.names && alike(latest_->targets, batch.targets) &&
                      std::ranges::equal(latest_->inputs.tensors, batch.inputs.tensors, alike));
}

void RowQueue::push(const Batch& batch) {
  batches_.push_back(batch);
  latest_ = batch;
  rows_ += rows_of(batch);
}

void RowQueue::copy_last() {
  latest_ = copy_of(some_rows(*latest_, 0, 0));
  if (!batches_.empty()) {
    batches_.back() = copy_of(batches_.back());
  }
}

Batch RowQueue::front(std::int64_t count) const {
  std::vector<Batch> parts;
  for (auto batch = batches_.begin(); count > 0; count -= rows_of(*batch++)) {
    parts.push_back(some_rows(*batch, 0, count));
  }
  return join_batches(parts);
}

void RowQueue::pop(std::int64_t count) {
  rows_ -= count;
  for (; count > 0 && count >= rows_of(batches_.front()); batches_.pop_front()) {
    count -= rows_of(batches_.front());
  }
  if (count > 0) {
    batches_.front() = some_rows(batches_.front(), count, INT64_MAX);
  }
}

Batch some_rows(const Batch& batch, std::int64_t first, std::int64_t end) {
  if (first == 0 && end >= rows_of(batch)) {
    return batch;
  }
  return with_each(batch, [&](const Tensor& tensor) { return tensor.slice(0, first, end); });
}

}  // namespace laplace::detail
