#pragma once

#include <sys/stat.h>

#include <string>

#include "system/console.h"

namespace laplace::cli {

/// A file lock that makes runs of `laplace fit --update` on one archive take turns, so that each adds to what the one
/// before it wrote.
class UpdateLock {
 public:
  /// Blocks until it holds the lock on the archive at `path`. Construct it before loading the archive.
  UpdateLock(std::string path, Console& console);
  UpdateLock(const UpdateLock&) = delete;
  UpdateLock& operator=(const UpdateLock&) = delete;
  ~UpdateLock();

  /// Throws invalid_argument if the archive has been replaced despite the lock: by another command, or on a file system
  /// without locks.
  void require_unchanged() const;

 private:
  [[nodiscard]] bool is_unchanged() const;

  std::string path_;
  int descriptor_ = -1;
  struct stat locked_{};
};

}  // namespace laplace::cli
