#pragma once

#include <laplace/options.h>

#include <chrono>
#include <set>
#include <string>
#include <string_view>

namespace laplace::cli {

/// All that goes to stderr: messages, and progress as a bar on a terminal or as an occasional line in a log.
class Console {
 public:
  Console();
  Console(const Console&) = delete;
  Console& operator=(const Console&) = delete;
  ~Console() { clear_bar(); }

  /// Leaves out notes and progress.
  void set_quiet(bool quiet) { quiet_ = quiet; }
  /// Leaves out all but errors.
  void mute() { quiet_ = muted_ = true; }

  /// Prints each message once, however many passes raise it.
  void show(const Message& message);
  void show(const Progress& progress);
  void say(std::string_view line);
  void error(std::string_view line);
  /// Call this before writing to stdout, which may be the same terminal.
  void clear_bar();

 private:
  using Clock = std::chrono::steady_clock;

  void print_line(std::string_view label, std::string_view line);

  bool is_terminal_;
  bool quiet_ = false;
  bool muted_ = false;
  bool has_bar_ = false;
  std::set<std::string> shown_;
  std::string stage_;
  std::int64_t first_rows_ = 0;
  std::int64_t last_rows_ = 0;
  Clock::time_point started_;
  Clock::time_point next_update_;
};

/// With control characters shown as '?', so that a name from a file cannot drive the terminal.
std::string printable(std::string_view words);

}  // namespace laplace::cli
