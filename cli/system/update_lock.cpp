#include "system/update_lock.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <cerrno>
#include <utility>

#include "refuse.h"

namespace laplace::cli {

UpdateLock::UpdateLock(std::string path, Console& console) : path_(std::move(path)) {
  // The update before this one ends by putting a new file under the name, which must then be locked in its turn.
  while (descriptor_ < 0) {
    descriptor_ = ::open(path_.c_str(), O_RDWR | O_CLOEXEC);
    if (descriptor_ < 0 || ::fstat(descriptor_, &locked_) != 0) {
      return;  // loading it says why
    }
    if (::flock(descriptor_, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
      console.show(Message{.text = fmt::format("waiting for another update of '{}' to end", path_)});
      ::flock(descriptor_, LOCK_EX);
    }
    if (!is_unchanged()) {
      ::close(std::exchange(descriptor_, -1));
    }
  }
}

UpdateLock::~UpdateLock() {
  ::close(descriptor_);
}

bool UpdateLock::is_unchanged() const {
  struct stat now{};
  return ::stat(path_.c_str(), &now) == 0 && now.st_ino == locked_.st_ino &&
         now.st_mtim.tv_sec == locked_.st_mtim.tv_sec && now.st_mtim.tv_nsec == locked_.st_mtim.tv_nsec;
}

void UpdateLock::require_unchanged() const {
  if (descriptor_ >= 0 && !is_unchanged()) {
    refuse("'{}' was replaced during this update, and saving would lose what it now holds; run the update again",
           path_);
  }
}

}  // namespace laplace::cli
