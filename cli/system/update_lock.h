#pragma once

#include <sys/stat.h>

#include <string>

#include "system/console.h"

namespace laplace::cli {

/// Makes updates that replace the same archive take turns, so that each adds to what the one before it wrote.
class UpdateLock {
 public:
  /// Waits for its turn. Make it before the archive is loaded.
  UpdateLock(std::string path, Console& console);
  UpdateLock(const UpdateLock&) = delete;
  UpdateLock& operator=(const UpdateLock&) = delete;
  ~UpdateLock();

  /// Refuses if the archive has been replaced all the same: by another command, or where there are no locks.
  void require_unchanged() const;

 private:
  [[nodiscard]] bool is_unchanged() const;

  std::string path_;
  int descriptor_ = -1;
  struct stat locked_{};
};

}  // namespace laplace::cli
