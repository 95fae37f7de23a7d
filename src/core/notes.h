#pragma once

#include <laplace/options.h>

#include <algorithm>
#include <functional>
#include <utility>
#include <vector>

#include "core/text.h"

namespace laplace::detail {

/// Collects the notes and warnings of one call. Each goes at once to the listener, usually Execution::on_message, and
/// is kept for Summary::messages. It is not thread-safe.
class Notes {
 public:
  explicit Notes(std::function<void(const Message&)> listener = {}) : listener_(std::move(listener)) {}

  template <typename... Args>
  void note(fmt::format_string<const Args&...> pattern, const Args&... args) {
    add({.level = Message::Level::note, .text = text(pattern, args...)});
  }

  template <typename... Args>
  void warn(fmt::format_string<const Args&...> pattern, const Args&... args) {
    add({.level = Message::Level::warning, .text = text(pattern, args...)});
  }

  [[nodiscard]] const std::vector<Message>& messages() const { return messages_; }

 private:
  void add(Message message) {
    messages_.push_back(std::move(message));
    if (listener_) {
      listener_(messages_.back());
    }
  }

  std::function<void(const Message&)> listener_;
  std::vector<Message> messages_;
};

/// Appends each message of `more` whose text is not yet in `messages`.
inline void add_new(std::vector<Message>& messages, const std::vector<Message>& more) {
  for (const auto& message : more) {
    if (std::ranges::count(messages, message.text, &Message::text) == 0) {
      messages.push_back(message);
    }
  }
}

}  // namespace laplace::detail
