#include "core/atomic_file.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <random>
#include <system_error>

#include "core/open_file.h"
#include "core/text.h"

namespace laplace::detail {

namespace fs = std::filesystem;

namespace {

/// Removes what killed writers left. A live one holds a lock on its file.
void remove_abandoned(const fs::path& folder, const std::string& prefix) {
  std::error_code error;
  for (fs::directory_iterator entry(folder, error); !error && entry != fs::directory_iterator();
       entry.increment(error)) {
    if (entry->path().filename().native().starts_with(prefix)) {
      if (const int file = ::open(entry->path().c_str(), O_WRONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK); file >= 0) {
        if (::flock(file, LOCK_EX | LOCK_NB) == 0) {
          ::unlink(entry->path().c_str());
        }
        ::close(file);
      }
    }
  }
}

}  // namespace

AtomicFile::AtomicFile(const fs::path& path, bool may_be_nameless) {
  std::error_code ignored;
  // Renaming onto a link would replace the link and leave its target stale.
  constexpr int most_links = 40;
  path_ = path;
  for (int links = 0; fs::is_symlink(path_, ignored); ++links) {
    if (links == most_links) {
      fail(ErrorCode::invalid_argument, "cannot write '{}': its links form a loop; remove one", path.string());
    }
    path_ = path_.parent_path() / fs::read_symlink(path_, ignored);
  }
  const auto folder = path_.has_parent_path() ? path_.parent_path() : fs::path(".");
  if (!path_.has_filename() || (fs::exists(path_, ignored) && !fs::is_regular_file(path_, ignored))) {
    fail(ErrorCode::invalid_argument, "cannot write '{}': it is not a regular file; give a file's name", path.string());
  }
  if (!fs::is_directory(folder, ignored)) {
    fail(ErrorCode::invalid_argument, "cannot write '{}': the folder '{}' does not exist; create it first",
         path.string(), folder.string());
  }
  const auto prefix = text(".laplace-{:016x}-", std::hash<std::string>()(path_.filename().native()));
  remove_abandoned(folder, prefix);
  std::random_device random;
  temporary_ = folder / text("{}{:08x}{:08x}.partial", prefix, random(), random());

  // A file with no name leaves nothing behind after a kill, but network file systems do not offer one.
  if (may_be_nameless && fs::exists("/proc/self/fd", ignored)) {
    descriptor_ = ::open(folder.c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, 0666);
  }
  if (descriptor_ < 0) {
    descriptor_ = ::open(temporary_.c_str(), O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, 0666);
    has_name_ = descriptor_ >= 0;
  }
  if (descriptor_ < 0) {
    fail_with_errno();
  }
  ::flock(descriptor_, LOCK_EX | LOCK_NB);
}

AtomicFile::~AtomicFile() {
  ::close(descriptor_);
  if (has_name_) {
    ::unlink(temporary_.c_str());
  }
}

void AtomicFile::write_at(std::uint64_t offset, std::string_view bytes) {
  while (!bytes.empty()) {
    const auto written = ::pwrite(descriptor_, bytes.data(), bytes.size(), static_cast<off_t>(offset));
    if (written < 0 && errno != EINTR) {
      fail_with_errno();
    }
    if (written > 0) {
      bytes.remove_prefix(written);
      offset += written;
    }
  }
  size_ = std::max(size_, offset);
}

void AtomicFile::commit() {
  if (struct stat existing{}; ::stat(path_.c_str(), &existing) == 0) {
    ::fchmod(descriptor_, existing.st_mode & 0777U);
  }
  if (::fsync(descriptor_) != 0) {
    fail_with_errno();
  }
  if (!has_name_) {
    const auto source = text("/proc/self/fd/{}", descriptor_);
    const auto link_as = [&](const fs::path& name) {
      return ::linkat(AT_FDCWD, source.c_str(), AT_FDCWD, name.c_str(), AT_SYMLINK_FOLLOW) == 0;
    };
    if (!link_as(path_)) {  // A link cannot replace a file.
      has_name_ = link_as(temporary_);
      if (!has_name_) {
        fail_with_errno();
      }
    }
  }
  if (has_name_ && ::rename(temporary_.c_str(), path_.c_str()) != 0) {
    fail_with_errno();
  }
  has_name_ = false;
  if (const int folder = ::open(temporary_.parent_path().c_str(), O_RDONLY | O_CLOEXEC); folder >= 0) {
    ::fsync(folder);
    ::close(folder);
  }
}

void AtomicFile::fail_with_errno() const {
  const auto cause = errno_text();
  fail(ErrorCode::io, "cannot write '{}': {}. Any earlier file of that name is unchanged", path_.string(), cause);
}

}  // namespace laplace::detail
