#include <zip.h>

#include <cstring>
#include <new>

#include "core/text.h"
#include "io/arrays/array.h"

namespace laplace::detail {
namespace {

/// A libzip archive that reads from Bytes.
class ZipReader {
 public:
  explicit ZipReader(Bytes bytes) : bytes_(std::move(bytes)) {
    zip_error_init(&error_);
    zip_source_t* source = zip_source_function_create(&serve, this, &error_);
    if (source == nullptr) {
      throw std::bad_alloc();
    }
    zip_error_t error;
    zip_error_init(&error);
    archive_.reset(zip_open_from_source(source, ZIP_RDONLY, &error));
    if (!archive_) {
      zip_source_free(source);
      const std::string cause = zip_error_strerror(&error);
      zip_error_fini(&error);
      refuse(cause);
    }
  }
  ZipReader(const ZipReader&) = delete;
  ZipReader& operator=(const ZipReader&) = delete;
  ~ZipReader() = default;

  [[nodiscard]] zip_t* archive() const { return archive_.get(); }

  [[noreturn]] void refuse(const std::string& cause) const {
    refuse_file(bytes_.name, text("its zip data is damaged or cut short ({}); copy it again", cause));
  }

 private:
  static zip_int64_t serve(void* reader, void* data, zip_uint64_t length, zip_source_cmd_t command) noexcept {
    auto& self = *static_cast<ZipReader*>(reader);
    try {
      return self.answer(data, length, command);
    } catch (const std::exception&) {
      zip_error_set(&self.error_, ZIP_ER_READ, EIO);
      return -1;
    }
  }

  zip_int64_t answer(void* data, zip_uint64_t length, zip_source_cmd_t command) {
    switch (command) {
      case ZIP_SOURCE_SUPPORTS:
        return ZIP_SOURCE_SUPPORTS_SEEKABLE;
      case ZIP_SOURCE_OPEN:
        return position_ = 0;
      case ZIP_SOURCE_READ: {
        const auto count = static_cast<zip_int64_t>(bytes_.read_at(position_, {static_cast<char*>(data), length}));
        position_ += count;
        return count;
      }
      case ZIP_SOURCE_SEEK: {
        const auto target = zip_source_seek_compute_offset(position_, bytes_.size, data, length, &error_);
        position_ = target < 0 ? position_ : target;
        return target < 0 ? -1 : 0;
      }
      case ZIP_SOURCE_TELL:
        return position_;
      case ZIP_SOURCE_STAT: {
        auto* status = static_cast<zip_stat_t*>(data);
        zip_stat_init(status);
        status->valid = ZIP_STAT_SIZE;
        status->size = bytes_.size;
        return sizeof(zip_stat_t);
      }
      case ZIP_SOURCE_ERROR:
        return zip_error_to_data(&error_, data, length);
      default:
        return 0;
    }
  }

  Bytes bytes_;
  zip_int64_t position_ = 0;
  zip_error_t error_{};
  std::unique_ptr<zip_t, void (*)(zip_t*)> archive_{nullptr, &zip_discard};
};

/// Has an archive of its own, so that members can be read side by side and from several threads.
class ZipMemberStream final : public ByteStream {
 public:
  ZipMemberStream(const Bytes& bytes, zip_uint64_t index, bool is_packed)
      : reader_(bytes), member_(zip_fopen_index(reader_.archive(), index, 0), &zip_fclose), is_packed_(is_packed) {
    if (!member_) {
      reader_.refuse(zip_strerror(reader_.archive()));
    }
  }

  std::size_t read(std::span<char> buffer) override {
    std::size_t done = 0;
    while (done < buffer.size()) {
      const auto count =
          zip_fread(member_.get(), &buffer[done], std::min<std::size_t>(buffer.size() - done, 1U << 30U));
      if (count < 0) {
        reader_.refuse(zip_file_strerror(member_.get()));
      }
      if (count == 0) {
        break;
      }
      done += count;
    }
    return done;
  }

  void jump(std::uint64_t count) override {
    if (is_packed_) {
      skip(count);
    } else if (zip_fseek(member_.get(), static_cast<zip_int64_t>(count), SEEK_CUR) != 0) {
      reader_.refuse(zip_file_strerror(member_.get()));
    }
  }

 private:
  ZipReader reader_;
  std::unique_ptr<zip_file_t, int (*)(zip_file_t*)> member_;
  bool is_packed_;
};

[[noreturn]] void refuse_member(const Bytes& bytes, const std::string& member) {
  if (member.ends_with(".xml") || member.ends_with(".rels") || member.starts_with("xl/") || member == "mimetype") {
    refuse_file(bytes.name, "it is a spreadsheet; save it as CSV");
  }
  refuse_file(bytes.name, text("it is a zip file, but not an npz: it holds '{}'. Write data with numpy.savez or "
                               "safetensors.torch.save_file, not with torch.save",
                               member));
}

}  // namespace

std::vector<Array> parse_npz(const Bytes& bytes) {
  if (!bytes.read_at) {
    refuse_file(bytes.name, "it is a zip file inside a gzip file; unpack it with gunzip");
  }
  const ZipReader reader(bytes);
  const auto count = static_cast<zip_uint64_t>(zip_get_num_entries(reader.archive(), 0));
  if (count > kMostArrays) {
    refuse_file(bytes.name, text("it has {} members, and the limit is {}", count, kMostArrays));
  }
  std::vector<Array> arrays;
  for (zip_uint64_t index = 0; index < count; ++index) {
    zip_stat_t status;
    if (zip_stat_index(reader.archive(), index, 0, &status) != 0) {
      reader.refuse(zip_strerror(reader.archive()));
    }
    const std::string member = status.name;
    if (!member.ends_with(".npy")) {
      refuse_member(bytes, member);
    }
    if (status.comp_method != ZIP_CM_STORE && status.comp_method != ZIP_CM_DEFLATE) {
      refuse_file(bytes.name, text("'{}' is not packed with deflate; write it with numpy.savez_compressed", member));
    }
    const bool is_packed = status.comp_method != ZIP_CM_STORE;
    auto& array = arrays.emplace_back(
        parse_npy({.name = bytes.name,
                   .size = std::min(status.size, std::min(status.comp_size, bytes.size) * kMostExpansion),
                   .open_in_order = [bytes, index, is_packed]() -> std::unique_ptr<ByteStream> {
                     return std::make_unique<ZipMemberStream>(bytes, index, is_packed);
                   }}));
    array.name = member.substr(0, member.size() - std::strlen(".npy"));
  }
  return arrays;
}

std::string zip_comment(const Bytes& bytes) {
  const ZipReader reader(bytes);
  const char* comment = zip_get_archive_comment(reader.archive(), nullptr, ZIP_FL_ENC_RAW);
  return comment == nullptr ? "" : comment;
}

}  // namespace laplace::detail
