#include "posterior/running_sum.h"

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

Tensor RunningSum::take() {
  if (!recent_.defined()) {
    return at::zeros(shape_, options_);
  }
  if (total_.defined()) {
    flush();
    recent_ = std::exchange(total_, Tensor());
  }
  return std::exchange(recent_, Tensor());
}

void RunningSum::flush() {
  total_ = total_.defined() ? total_.add_(recent_) : recent_.to(at::kDouble);
  parts_ = 0;
}

}  // namespace laplace::detail
