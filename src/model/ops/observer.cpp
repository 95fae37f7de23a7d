#include "model/ops/observer.h"

#include <c10/util/ScopeExit.h>
#include <torch/library.h>

#include <exception>
#include <string_view>
#include <utility>

#include "model/ops/cudnn_settings.h"
#include "model/ops/index_check.h"
#include "model/ops/op_schema.h"

namespace laplace::detail {
namespace {

thread_local OpObserver* current_observer = nullptr;
/// The Error that an observed op last threw. Python code between the op and `observe` keeps only its message.
thread_local std::exception_ptr latest_error;

/// Calls the observer, with what a GPU needs around the op.
void call_observer(const c10::OperatorHandle& op, torch::jit::Stack& arguments) try {
  check_indices(op, arguments);
  const bool is_on_device = !arguments.empty() && arguments[0].isTensor() && arguments[0].toTensor().defined() &&
                            !arguments[0].toTensor().is_cpu();
  const auto no_cudnn = is_on_device && is_one_of(base_name(op.operator_name().name), "gru lstm rnn_relu rnn_tanh")
                            ? hold_cudnn_off()
                            : nullptr;
  current_observer->on_op(op, arguments);
} catch (const Error&) {
  latest_error = std::current_exception();
  throw;
}

/// Throws the Error that `failure` was made from, if there is one.
void rethrow_original(const std::exception& failure) {
  try {
    if (const auto original = std::exchange(latest_error, nullptr)) {
      std::rethrow_exception(original);
    }
  } catch (const Error& error) {
    if (std::string_view(failure.what()).find(error.what()) != std::string_view::npos) {
      throw;
    }
  }
}

void pass_to_observer(const c10::OperatorHandle& op, torch::jit::Stack* stack) {
  const c10::impl::ExcludeDispatchKeyGuard unobserved(observer_key);
  const auto count = op.schema().arguments().size();
  if (current_observer == nullptr) {  // a worker thread that inherited the key
    op.callBoxed(stack);
  } else if (stack->size() == count) {
    call_observer(op, *stack);
  } else {
    auto own = torch::jit::pop(*stack, count);
    call_observer(op, own);
    stack->insert(stack->end(), own.begin(), own.end());
  }
}

torch::Library register_fallback() {
  torch::Library library(torch::Library::IMPL, "_", observer_key, __FILE__, __LINE__);
  library.fallback(torch::CppFunction::makeFromBoxedFunction<&pass_to_observer>());
  return library;
}

}  // namespace

at::Tensor OpObserver::observe(const std::function<at::Tensor()>& work) {
  static const auto registration = register_fallback();
  const auto restore =
      c10::make_scope_exit([outer = std::exchange(current_observer, this)] { current_observer = outer; });
  const c10::impl::IncludeDispatchKeyGuard observed(observer_key);
  try {
    return work();
  } catch (const std::exception& failure) {
    rethrow_original(failure);
    throw;
  }
}

}  // namespace laplace::detail
