#pragma once

#include <laplace/options.h>

#include <chrono>
#include <set>
#include <string>
#include <string_view>

namespace laplace::cli {

/// Writes the program's messages and progress to stderr. Progress is a bar on a terminal, and an occasional line when
/// stderr is a log.
class Console {
 public:
  Console();
  Console(const Console&) = delete;
  Console& operator=(const Console&) = delete;
  ~Console() { clear_bar(); }

  /// Suppresses notes and progress, for --quiet. Warnings and errors still appear.
  void set_quiet(bool quiet) { quiet_ = quiet; }
  /// Suppresses everything but errors, for MPI ranks other than the first.
  void mute() { quiet_ = muted_ = true; }

  /// Prints a note or a warning, unless the same text has been printed before.
  void show(const Message& message);
  void show(const Progress& progress);
  /// Prints a line with no label, unless the console is quiet.
  void say(std::string_view line);
  void error(std::string_view line);
  /// Erases the progress bar. Call this before writing to stdout, which may be the same terminal.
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

/// `words` with '?' for each control character but newline and tab, so that a name from a file cannot send commands to
/// the terminal.
std::string printable(std::string_view words);

}  // namespace laplace::cli
