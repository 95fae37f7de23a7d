#include <zlib.h>

#include <algorithm>
#include <new>
#include <vector>

#include "core/text.h"
#include "io/bytes.h"

namespace laplace::detail {
namespace {

class GzipStream final : public ByteStream {
 public:
  explicit GzipStream(const Bytes& packed) : name_(packed.name), packed_(packed.open()) {
    constexpr int kGzipHeader = 16;
    if (inflateInit2(&state_, MAX_WBITS + kGzipHeader) != Z_OK) {
      throw std::bad_alloc();
    }
  }
  ~GzipStream() override { inflateEnd(&state_); }

  std::size_t read(std::span<char> buffer) override {
    std::size_t done = 0;
    while (done < buffer.size()) {
      if (state_.avail_in == 0) {
        state_.next_in = reinterpret_cast<Bytef*>(input_.data());
        state_.avail_in = packed_->read(input_);
      }
      if (between_members_) {
        if (state_.avail_in == 0) {
          break;
        }
        if (*state_.next_in == 0) {  // Tapes and tar pad a file with zeros.
          ++state_.next_in;
          --state_.avail_in;
          continue;
        }
        inflateReset(&state_);  // Joined gzip files are one file.
      }
      const auto room = std::min<std::size_t>(buffer.size() - done, 1U << 30U);
      state_.next_out = reinterpret_cast<Bytef*>(&buffer[done]);
      state_.avail_out = room;
      const int status = inflate(&state_, Z_NO_FLUSH);
      if (status != Z_OK && status != Z_STREAM_END) {
        refuse_file(name_, text("its gzip data is damaged ({}); copy it again",
                                state_.msg != nullptr ? state_.msg : "it is cut short"));
      }
      between_members_ = status == Z_STREAM_END;
      done += room - state_.avail_out;
    }
    return done;
  }

 private:
  std::string name_;
  std::unique_ptr<ByteStream> packed_;
  std::vector<char> input_ = std::vector<char>(1U << 16U);
  z_stream state_{};
  bool between_members_ = false;
};

}  // namespace

Bytes gunzip(const Bytes& packed) {
  return {.name = packed.name,
          .size = packed.size * kMostExpansion,
          .open_in_order = [packed]() -> std::unique_ptr<ByteStream> { return std::make_unique<GzipStream>(packed); }};
}

}  // namespace laplace::detail
