#pragma once

#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/core/stack.h>

#include <functional>

namespace laplace::detail {

/// Unused by LibTorch itself, and above every key that rewrites an op.
inline constexpr auto observer_key = c10::DispatchKey::TESTING_ONLY_GenericMode;

/// Stands between a forward pass and LibTorch: C++ modules have no hooks, but all their ops pass the dispatcher.
class OpObserver {
 public:
  OpObserver() = default;
  OpObserver(const OpObserver&) = delete;
  OpObserver& operator=(const OpObserver&) = delete;
  virtual ~OpObserver() = default;

  /// Gets each op that `work` calls on this thread, as it was called: above autocast and autograd, and undecomposed.
  at::Tensor observe(const std::function<at::Tensor()>& work);

  /// `stack` holds exactly the op's arguments, and must end holding its results: `op.callBoxed(stack)` does that.
  /// Ops called from here are not observed.
  virtual void on_op(const c10::OperatorHandle& op, torch::jit::Stack& stack) = 0;
};

}  // namespace laplace::detail
