#pragma once

#include <coroutine>
#include <exception>
#include <utility>

namespace laplace::detail {

/// The return type of a function that pulls batches from a Pass with `co_await`.
///
/// A user's Data pushes its batches to a callback. Making the consumer a coroutine lets it be written as a plain loop
/// all the same, with no second thread: it pauses when it needs rows, and the Pass resumes it once they have come.
class Loop {
 public:
  struct promise_type {
    Loop get_return_object() { return Loop(std::coroutine_handle<promise_type>::from_promise(*this)); }
    static std::suspend_always initial_suspend() noexcept { return {}; }
    static std::suspend_always final_suspend() noexcept { return {}; }
    static void return_void() {}
    void unhandled_exception() { failure = std::current_exception(); }

    std::exception_ptr failure;
  };

  Loop(Loop&& other) noexcept : handle_(std::exchange(other.handle_, nullptr)) {}
  Loop& operator=(Loop&&) = delete;
  ~Loop() {
    if (handle_) {
      handle_.destroy();
    }
  }

  /// Runs the function until it next waits, or ends. Throws what it threw, and does so at every later call too, so that
  /// a source that swallows the exception cannot make a pass lose rows unnoticed.
  void resume() const {
    if (!handle_.done()) {
      handle_.resume();
    }
    if (handle_.promise().failure) {
      std::rethrow_exception(handle_.promise().failure);
    }
  }

 private:
  explicit Loop(std::coroutine_handle<promise_type> handle) : handle_(handle) {}

  std::coroutine_handle<promise_type> handle_;
};

}  // namespace laplace::detail
