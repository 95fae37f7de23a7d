#pragma once

namespace laplace::cli {

void catch_signals();

/// A signal usually ends the program at once. While one of these lives, a file is being written: the first signal only
/// makes interrupted() true, so that the file can be removed.
class WritingScope {
 public:
  WritingScope();
  WritingScope(const WritingScope&) = delete;
  WritingScope& operator=(const WritingScope&) = delete;
  ~WritingScope();
};

bool interrupted();
/// Throws cancelled.
void stop_if_interrupted();

}  // namespace laplace::cli
