#include "model/ops/cudnn_settings.h"

#include <ATen/Context.h>

#include <mutex>

namespace laplace::detail {
namespace {

/// A setting that has the value `held` while any token lives.
template <typename Value>
class Setting {
 public:
  Setting(Value held, Value (*get)(), void (*set)(Value)) : held_(held), get_(get), set_(set) {}

  std::shared_ptr<void> hold() {
    const std::scoped_lock lock(mutex_);
    if (tokens_++ == 0) {
      before_ = get_();
      set_(held_);
    }
    return {this, [](Setting* setting) { setting->release(); }};
  }

 private:
  void release() {
    const std::scoped_lock lock(mutex_);
    if (--tokens_ == 0) {
      set_(before_);
    }
  }

  std::mutex mutex_;
  std::int64_t tokens_ = 0;
  Value held_;
  Value before_{};
  Value (*get_)();
  void (*set_)(Value);
};

}  // namespace

std::shared_ptr<void> hold_cudnn_at_float32() {
  using at::Float32Backend;
  using at::Float32Op;
  static Setting<at::Float32Precision> precision(
      at::Float32Precision::IEEE,
      [] { return at::globalContext().float32Precision(Float32Backend::CUDA, Float32Op::CONV); },
      [](at::Float32Precision value) {
        at::globalContext().setFloat32Precision(Float32Backend::CUDA, Float32Op::CONV, value);
      });
  return precision.hold();
}

std::shared_ptr<void> hold_cudnn_off() {
  static Setting<bool> enabled(
      false, [] { return at::globalContext().userEnabledCuDNN(); },
      [](bool value) { at::globalContext().setUserEnabledCuDNN(value); });
  return enabled.hold();
}

}  // namespace laplace::detail
