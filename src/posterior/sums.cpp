#include "posterior/sums.h"

#include <vector>

namespace laplace::detail {

const Tensor& RunningSum::next() {
  constexpr int parts_between_flushes = 64;
  if (!recent_.defined()) {
    recent_ = at::zeros(shape_, options_);
  } else if (parts_ == parts_between_flushes && dtype() != at::kDouble) {
    flush();
    recent_.zero_();
  }
  ++parts_;
  return recent_;
}

void RunningSum::add(const Tensor& finished) {
  if (finished.sizes() != shape_) {
    fail(ErrorCode::invalid_file, "a stored sum has the shape {}, not {}; fit again", shape_text(finished.sizes()),
         shape_text(shape_));
  }
  accumulate(total_, finished.to(options_.device()));
}

Tensor RunningSum::take() {
  if (recent_.defined() && total_.defined()) {
    flush();
    recent_.reset();
  }
  auto& whole = total_.defined() ? total_ : recent_;
  parts_ = 0;
  return whole.defined() ? std::exchange(whole, Tensor()) : at::zeros(shape_, options_);
}

void RunningSum::flush() {
  total_ = total_.defined() ? total_.to(at::kDouble).add_(recent_) : recent_.to(at::kDouble);
  parts_ = 0;
}

void CurvatureSums::take_from(CurvatureSums& other) {
  std::vector<RunningSum*> theirs;
  other.for_each([&](const std::string& /*name*/, RunningSum& sum) { theirs.push_back(&sum); });
  std::size_t place = 0;
  for_each([&](const std::string& /*name*/, RunningSum& sum) { sum.add(theirs.at(place++)->take()); });
}

Record CurvatureSums::take_stored() {
  Record stored;
  for_each([&](const std::string& name, RunningSum& sum) { stored.put(name, sum.take()); });
  return stored;
}

void CurvatureSums::add_stored(const Record& stored) {
  for_each([&](const std::string& name, RunningSum& sum) { sum.add(stored.tensor(name, sum.shape())); });
}

}  // namespace laplace::detail
