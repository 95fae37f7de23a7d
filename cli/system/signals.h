#pragma once

namespace laplace::cli {

/// Installs the handler for SIGINT, SIGTERM and SIGHUP, unless they are being ignored. Also ignores SIGXFSZ, so that a
/// write past the file size limit fails with an error that can be reported.
void catch_signals();

/// Marks a stretch in which a file is being written. A signal normally ends the program at once. While a WritingScope
/// lives, the first signal only makes interrupted() true, so that the program can unwind and remove the partial file.
class WritingScope {
 public:
  WritingScope();
  WritingScope(const WritingScope&) = delete;
  WritingScope& operator=(const WritingScope&) = delete;
  ~WritingScope();
};

/// Whether a signal has asked the program to stop. It serves as Execution::cancelled.
bool interrupted();
/// Throws an Error with the code cancelled if interrupted() is true.
void stop_if_interrupted();

}  // namespace laplace::cli
