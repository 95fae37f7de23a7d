#include "core/open_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>

#include "core/text.h"

namespace laplace::detail {

Descriptor::~Descriptor() {
  ::close(number_);
}

OpenFile open_file(const std::filesystem::path& path) {
  const int number = ::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (number < 0) {
    refuse_file(path.string(), errno_text());
  }
  auto descriptor = std::make_shared<Descriptor>(number);
  struct stat status{};
  if (::fstat(number, &status) != 0 || !S_ISREG(status.st_mode)) {
    refuse_file(path.string(), S_ISDIR(status.st_mode) ? "it is a folder; name a file"
                                                       : "it is not a regular file; save its content to one first");
  }
  return {.descriptor = std::move(descriptor), .size = static_cast<std::uint64_t>(status.st_size)};
}

void refuse_file(const std::string& name, const std::string& cause) {
  fail(ErrorCode::invalid_file, "cannot read '{}': {}", name, cause);
}

std::string errno_text() {
  return std::generic_category().message(errno);
}

}  // namespace laplace::detail
