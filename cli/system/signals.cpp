#include "system/signals.h"

#include <laplace/error.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <cstdlib>
#include <string_view>

namespace laplace::cli {
namespace {

std::atomic<int> writing_scopes{0};
std::atomic<bool> signalled{false};

void on_signal(int /*number*/) {
  if (signalled.exchange(true) || writing_scopes == 0) {
    constexpr std::string_view kWords = "\nerror: interrupted\n";
    [[maybe_unused]] const auto ignored = ::write(STDERR_FILENO, kWords.data(), kWords.size());
    std::_Exit(1);
  }
}

}  // namespace

void catch_signals() {
  for (const int number : {SIGINT, SIGTERM, SIGHUP}) {
    if (std::signal(number, on_signal) == SIG_IGN) {
      std::signal(number, SIG_IGN);  // as under nohup
    }
  }
  std::signal(SIGXFSZ, SIG_IGN);  // The write then fails with an error that can be reported.
}

WritingScope::WritingScope() {
  ++writing_scopes;
}

WritingScope::~WritingScope() {
  --writing_scopes;
}

bool interrupted() {
  return signalled;
}

void stop_if_interrupted() {
  if (interrupted()) {
    throw Error(ErrorCode::cancelled, "interrupted");
  }
}

}  // namespace laplace::cli
