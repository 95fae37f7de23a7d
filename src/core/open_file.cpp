#include "core/open_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <system_error>

#include "core/text.h"

namespace laplace::detail {

namespace {

std::int64_t time_of_change(const struct stat& status) {
  return (status.st_mtim.tv_sec % (1LL << 32) * 1'000'000'000) + status.st_mtim.tv_nsec;
}

}  // namespace

std::size_t OpenFile::read_at(std::uint64_t offset, std::span<char> buffer) const {
  std::size_t done = 0;
  while (done < buffer.size()) {
    const auto count =
        ::pread(descriptor->number(), &buffer[done], buffer.size() - done, static_cast<off_t>(offset + done));
    if (count == 0) {
      break;
    }
    if (count < 0 && errno != EINTR) {
      refuse_file(name, errno_text());
    }
    done += std::max<ssize_t>(count, 0);
  }
  if (struct stat status{}; ::fstat(descriptor->number(), &status) == 0 && time_of_change(status) != modified) {
    refuse_file(name, "it changed while it was read; run this again once the file is complete");
  }
  return done;
}

Descriptor::~Descriptor() {
  ::close(number_);
}

OpenFile open_file(const std::filesystem::path& path) {
  const int number = ::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (number < 0) {
    refuse_file(path.string(), errno_text());
  }
  return OpenFile::of(path.string(), std::make_shared<Descriptor>(number));
}

OpenFile OpenFile::of(std::string name, std::shared_ptr<Descriptor> descriptor) {
  struct stat status{};
  if (::fstat(descriptor->number(), &status) != 0 || !S_ISREG(status.st_mode)) {
    refuse_file(name, S_ISDIR(status.st_mode) ? "it is a folder; name a file"
                                              : "it is not a regular file; save its content to one first");
  }
  return {.name = std::move(name),
          .descriptor = std::move(descriptor),
          .size = static_cast<std::uint64_t>(status.st_size),
          .modified = time_of_change(status)};
}

void refuse_file(const std::string& name, const std::string& cause) {
  fail(ErrorCode::invalid_file, "cannot read '{}': {}", name, cause);
}

std::string errno_text() {
  return std::generic_category().message(errno);
}

}  // namespace laplace::detail
