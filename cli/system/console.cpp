#include "system/console.h"

#include <fmt/format.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <iostream>

namespace laplace::cli {
namespace {

constexpr auto kBarPeriod = std::chrono::milliseconds(100);
constexpr auto kLogPeriod = std::chrono::seconds(30);
constexpr auto kFirstLogLine = std::chrono::seconds(5);
constexpr auto kEraseLine = "\r\x1b[K";

bool stderr_is_terminal() {
  const char* kind = std::getenv("TERM");
  return ::isatty(STDERR_FILENO) == 1 && (kind == nullptr || std::string_view(kind) != "dumb");
}

int terminal_columns() {
  winsize size{};
  return ::ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

std::string clock_text(double seconds) {
  const auto whole = static_cast<std::int64_t>(std::clamp(seconds + 0.5, 0.0, 1e12));
  return whole < 3600 ? fmt::format("{}:{:02}", whole / 60, whole % 60)
                      : fmt::format("{}:{:02}:{:02}", whole / 3600, whole / 60 % 60, whole % 60);
}

/// "300/1000 rows, 150 rows/s, 0:05 left", less what is not known.
std::string progress_figures(const Progress& progress, double rate) {
  const auto& [stage, done, total] = progress;
  auto figures = total ? fmt::format("{}/{} rows", done, *total) : fmt::format("{} rows", done);
  if (rate > 0) {
    figures += fmt::format(", {:.{}f} rows/s", rate, rate < 10 ? 2 : 0);
    if (total) {
      figures += fmt::format(", {} left", clock_text(static_cast<double>(*total - done) / rate));
    }
  }
  return figures;
}

/// Narrower than the terminal, because a line that wraps cannot be drawn over.
std::string progress_bar(const Progress& progress, const std::string& figures) {
  const int columns = terminal_columns() - 1;
  auto line = fmt::format("{} ", progress.stage);
  if (const auto total = progress.rows_total.value_or(0); total > 0) {
    const auto done = std::min(progress.rows_done, total);
    const auto width = std::clamp<std::int64_t>(columns - std::ssize(line) - 56, 5, 30);
    line += fmt::format("[{:.<{}}] {:3}% ", std::string(width * done / total, '#'), width, 100 * done / total);
  }
  return (line + figures).substr(0, columns);
}

}  // namespace

std::string printable(std::string_view words) {
  std::string result(words);
  std::ranges::replace_if(
      result, [](unsigned char byte) { return (byte < ' ' && byte != '\n' && byte != '\t') || byte == 0x7F; }, '?');
  return result;
}

Console::Console() : is_terminal_(stderr_is_terminal()) {}

void Console::show(const Message& message) {
  const bool is_warning = message.level == Message::Level::warning;
  if (!muted_ && (is_warning || !quiet_) && shown_.insert(message.text).second) {
    print_line(is_warning ? "warning: " : "note: ", message.text);
  }
}

void Console::show(const Progress& progress) {
  if (quiet_) {
    return;
  }
  const auto now = Clock::now();
  if (progress.stage != stage_ || progress.rows_done < last_rows_) {
    if (is_terminal_ || stage_.empty()) {
      next_update_ = is_terminal_ ? now : now + kFirstLogLine;
    }
    stage_ = progress.stage;
    started_ = now;
    first_rows_ = progress.rows_done;
  }
  last_rows_ = progress.rows_done;
  if (now < next_update_ && !(is_terminal_ && progress.rows_done == progress.rows_total)) {
    return;
  }
  const auto seconds = std::chrono::duration<double>(now - started_).count();
  const auto figures =
      progress_figures(progress, seconds > 0 ? static_cast<double>(progress.rows_done - first_rows_) / seconds : 0);
  if (is_terminal_) {
    std::cerr << kEraseLine + progress_bar(progress, figures);
    has_bar_ = true;
    next_update_ = now + kBarPeriod;
  } else {
    print_line(stage_ + ": ", figures);
    next_update_ = now + kLogPeriod;
  }
}

void Console::say(std::string_view line) {
  if (!quiet_) {
    print_line("", line);
  }
}

void Console::error(std::string_view line) {
  print_line("error: ", line);
}

void Console::clear_bar() {
  if (std::exchange(has_bar_, false)) {
    std::cerr << kEraseLine;
  }
}

void Console::print_line(std::string_view label, std::string_view line) {
  clear_bar();
  std::cerr << fmt::format("{}{}\n", label, printable(line));
}

}  // namespace laplace::cli
