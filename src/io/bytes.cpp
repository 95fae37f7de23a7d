#include "io/bytes.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <system_error>

#include "core/text.h"

namespace laplace::detail {
namespace {

constexpr std::size_t kCopyBytes = 1U << 20U;
constexpr std::uint64_t kMostBytesInMemory = 32U << 20U;

Bytes::ReadAt read_from(OpenFile file) {
  return [opened = std::move(file)](std::uint64_t offset, std::span<char> buffer) {
    return opened.read_at(offset, buffer);
  };
}

class PositionedStream final : public ByteStream {
 public:
  PositionedStream(Bytes::ReadAt read_at, std::uint64_t offset) : read_at_(std::move(read_at)), offset_(offset) {}

  std::size_t read(std::span<char> buffer) override {
    const auto count = read_at_(offset_, buffer);
    offset_ += count;
    return count;
  }

  void jump(std::uint64_t count) override { offset_ += count; }

 private:
  Bytes::ReadAt read_at_;
  std::uint64_t offset_;
};

}  // namespace

std::string ByteStream::take(std::size_t count) {
  std::string result(count, '\0');
  result.resize(read(result));
  return result;
}

void ByteStream::skip(std::uint64_t count) {
  while (count > 0) {
    const auto skipped = take(std::min<std::uint64_t>(count, kCopyBytes)).size();
    count = skipped == 0 ? 0 : count - skipped;
  }
}

Bytes Bytes::of_file(const std::filesystem::path& path) {
  const auto file = open_file(path);
  return {.name = file.name, .size = file.size, .read_at = read_from(file)};
}

Bytes Bytes::of_string(std::string name, std::string content) {
  const auto held = std::make_shared<const std::string>(std::move(content));
  return {.name = std::move(name), .size = held->size(), .read_at = [held](std::uint64_t offset, std::span<char> to) {
            return offset < held->size() ? held->copy(to.data(), to.size(), offset) : 0;
          }};
}

std::unique_ptr<ByteStream> Bytes::open(std::uint64_t offset) const {
  if (read_at) {
    return std::make_unique<PositionedStream>(read_at, offset);
  }
  auto stream = open_in_order();
  stream->skip(offset);
  return stream;
}

Bytes with_random_access(const Bytes& bytes, std::uint64_t most) {
  if (bytes.read_at) {
    return bytes;
  }
  if (most <= kMostBytesInMemory) {
    return Bytes::of_string(bytes.name, bytes.head(most));
  }
  std::error_code ignored;
  auto path = (std::filesystem::temp_directory_path(ignored) / "laplace-XXXXXX").string();
  const auto give_up = [&] {
    fail(ErrorCode::io, "cannot unpack '{}' to '{}': {}. Set TMPDIR to a folder with room for {}", bytes.name, path,
         errno_text(), bytes_text(static_cast<double>(most)));
  };
  const int number = ::mkostemp(path.data(), O_CLOEXEC);
  if (number < 0) {
    give_up();
  }
  auto file = std::make_shared<Descriptor>(number);
  ::unlink(path.c_str());

  const auto stream = bytes.open();
  std::uint64_t size = 0;
  for (std::string part; !(part = stream->take(std::min<std::uint64_t>(most - size, kCopyBytes))).empty();) {
    size += part.size();
    for (std::string_view rest = part; !rest.empty();) {
      const auto written = ::write(number, rest.data(), rest.size());
      if (written < 0 && errno != EINTR) {
        give_up();
      }
      rest.remove_prefix(std::max<ssize_t>(written, 0));
    }
  }
  return {.name = bytes.name, .size = size, .read_at = read_from(OpenFile::of(bytes.name, std::move(file)))};
}

}  // namespace laplace::detail
