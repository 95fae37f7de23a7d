#pragma once

#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/core/stack.h>

#include <functional>

namespace laplace::detail {

/// The dispatch key on which ops are intercepted. LibTorch itself does not use it, and it ranks above every key that
/// rewrites an op. No other fallback in the process may take it.
inline constexpr auto observer_key = c10::DispatchKey::TESTING_ONLY_GenericMode;

/// Intercepts each op of a forward pass before LibTorch runs it. C++ modules have no hooks, but all their ops pass
/// through the dispatcher, where this class installs a fallback. Subclasses find the layers for a Jacobian
/// (LayerHooks), and record a live module for an archive (trace_model).
class OpObserver {
 public:
  OpObserver() = default;
  OpObserver(const OpObserver&) = delete;
  OpObserver& operator=(const OpObserver&) = delete;
  virtual ~OpObserver() = default;

  /// Runs `work` and returns its result. Each op that it calls on this thread goes to on_op as it was called: before
  /// autocast and autograd, and not yet decomposed into other ops.
  at::Tensor observe(const std::function<at::Tensor()>& work);

  /// Handles one op. `stack` holds exactly the op's arguments, and must end up holding its results, as after
  /// `op.callBoxed(stack)`. Ops called from here are not observed.
  virtual void on_op(const c10::OperatorHandle& op, torch::jit::Stack& stack) = 0;
};

}  // namespace laplace::detail
