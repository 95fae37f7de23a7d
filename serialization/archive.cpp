#include "serialization/archive.h"

#include <ATen/ceil_div.h>
#include <c10/util/safe_numerics.h>
#include <xxhash.h>

#include <array>
#include <bit>
#include <cstring>
#include <fstream>

#include <ATen/ops/empty.h>
#include <c10/core/InferenceMode.h>

#include "core/atomic_file.h"
#include "core/memory.h"
#include "core/open_file.h"
#include "core/text.h"
#include "serialization/manifest.h"

namespace laplace::detail {
namespace {

static_assert(std::endian::native == std::endian::little, "tensors are read as they are stored");

constexpr std::string_view magic("\x89LAPLACE", 8);
constexpr std::uint64_t alignment = 64;

struct Preamble {
  std::array<char, magic.size()> signature{};
  std::uint32_t version = format_version;
  std::uint32_t oldest_reader = 1;
  std::uint64_t file_bytes = 0;
  std::uint64_t manifest_bytes = 0;
  std::uint64_t body_hash = 0;  // of everything after the preamble
  std::array<std::uint64_t, 2> reserved{};
  std::uint64_t own_hash = 0;  // of everything before it

  [[nodiscard]] std::string_view bytes() const { return {reinterpret_cast<const char*>(this), sizeof(Preamble)}; }
  [[nodiscard]] std::uint64_t hash() const { return hash_bytes(bytes().substr(0, offsetof(Preamble, own_hash))); }
};
static_assert(sizeof(Preamble) == alignment);

std::uint64_t aligned(std::uint64_t offset) {
  return at::round_up(offset, alignment);
}

/// `bytes` are the first of a file of `size` bytes.
Preamble checked_preamble(std::string_view bytes, std::uint64_t size) {
  if (!bytes.starts_with(magic.substr(0, bytes.size())) || bytes.empty()) {
    fail(ErrorCode::invalid_file, "it is not a laplace archive; give a file that fit or save wrote");
  }
  Preamble preamble;
  if (bytes.size() < sizeof(preamble)) {
    fail(ErrorCode::invalid_file, "it is truncated to {} bytes; copy it again", bytes.size());
  }
  std::memcpy(&preamble, bytes.data(), sizeof(preamble));
  if (preamble.own_hash != preamble.hash()) {
    fail(ErrorCode::invalid_file, "it is damaged: the checksum of its preamble differs; copy it again");
  }
  if (preamble.oldest_reader > format_version) {
    fail(ErrorCode::invalid_file,
         "it has format version {} and needs a reader of version {}, but this is version {}; upgrade laplace",
         preamble.version, preamble.oldest_reader, format_version);
  }
  if (preamble.file_bytes != size || preamble.manifest_bytes > size - sizeof(preamble)) {
    fail(ErrorCode::invalid_file, "it is {}: it has {} bytes, and should have {}; copy it again",
         size < preamble.file_bytes ? "truncated" : "damaged", size, preamble.file_bytes);
  }
  return preamble;
}

/// Reads an archive once, in order, into memory of its own. A mapping would change, or end the process with SIGBUS,
/// when someone copies another file over it.
class ArchiveReader {
 public:
  explicit ArchiveReader(OpenFile file) : file_(std::move(file)) { XXH3_64bits_reset(&hash_); }

  Archive read() && {
    const auto preamble = checked_preamble(take(std::min<std::uint64_t>(sizeof(Preamble), file_.size)), file_.size);
    XXH3_64bits_reset(&hash_);
    const auto require_checksum = [&] {
      while (position_ < file_.size) {
        (void)take(std::min(file_.size - position_, chunk_bytes));
      }
      if (XXH3_64bits_digest(&hash_) != preamble.body_hash) {
        fail(ErrorCode::invalid_file, "it is damaged: the checksum of its content differs; copy it again");
      }
    };
    Archive archive{.record = {}, .version = preamble.version};
    try {
      require_room(preamble.manifest_bytes);
      archive.record =
          read_manifest(take(preamble.manifest_bytes), [&](const TensorHeader& header) { return next_tensor(header); });
    } catch (const Error&) {
      require_checksum();  // damage explains any other fault
      throw;
    }
    require_checksum();
    return archive;
  }

 private:
  static constexpr std::uint64_t chunk_bytes = 1 << 19;  // hashed while they are in the cache

  void fill(std::span<char> buffer) {
    for (std::size_t done = 0; done < buffer.size(); done += chunk_bytes) {
      const auto part = buffer.subspan(done, std::min(chunk_bytes, buffer.size() - done));
      if (file_.read_at(position_, part) != part.size()) {
        fail(ErrorCode::invalid_file, "it changed while it was read; load it again");
      }
      XXH3_64bits_update(&hash_, part.data(), part.size());
      position_ += part.size();
    }
  }

  std::string take(std::uint64_t count) {
    std::string bytes(count, '\0');
    fill(bytes);
    return bytes;
  }

  static void require_room(std::uint64_t bytes) {
    if (bytes > 1 << 26 && bytes > static_cast<std::uint64_t>(host_memory_limit())) {
      fail(ErrorCode::too_large, "a part of it has {}, which is more than this host's memory",
           bytes_text(static_cast<double>(bytes)));
    }
  }

  at::Tensor next_tensor(const TensorHeader& header) {
    // Strides are products of sizes, so the sizes beside a zero must not overflow either.
    std::uint64_t size = c10::elementSize(header.dtype);
    bool overflows = false;
    for (const auto length : header.shape) {
      overflows |= c10::mul_overflows(size, std::max<std::uint64_t>(1, length), &size) || size > INT64_MAX;
    }
    size = std::ranges::count(header.shape, 0) > 0 ? 0 : size;
    const auto start = aligned(position_);
    if (overflows || start > file_.size || size > file_.size - start) {
      fail(ErrorCode::invalid_file, "a tensor of the shape {} reaches past its end", shape_text(header.shape));
    }
    require_room(size);
    (void)take(start - position_);
    auto tensor = at::empty(header.shape, header.dtype);
    fill({static_cast<char*>(tensor.data_ptr()), size});
    if (header.dtype == at::kBool && bytes_of(tensor).find_first_not_of("\0\1", 0, 2) != std::string_view::npos) {
      fail(ErrorCode::invalid_file, "a tensor of flags holds other values than 0 and 1");
    }
    return tensor;
  }

  OpenFile file_;
  std::uint64_t position_ = 0;
  XXH3_state_t hash_{};
};

}  // namespace

std::uint64_t hash_bytes(std::string_view bytes, std::uint64_t seed) {
  return XXH3_64bits_withSeed(bytes.data(), bytes.size(), seed);
}

void write_archive(const std::filesystem::path& path, const Record& record, std::uint32_t oldest_reader) {
  const auto manifest = write_manifest(record);
  AtomicFile file(path);
  Preamble preamble{.oldest_reader = oldest_reader, .manifest_bytes = manifest.size()};
  file.append(preamble.bytes());
  XXH3_state_t hash{};
  XXH3_64bits_reset(&hash);
  const auto append = [&](std::string_view bytes) {
    XXH3_64bits_update(&hash, bytes.data(), bytes.size());
    file.append(bytes);
  };
  append(manifest);
  for (const auto& [key, value] : record.values()) {
    if (const auto* tensor = std::get_if<at::Tensor>(&value)) {
      append(std::string(aligned(file.size()) - file.size(), '\0'));
      append(bytes_of(tensor->detach().cpu().resolve_conj().resolve_neg().contiguous()));
    }
  }
  std::ranges::copy(magic, preamble.signature.begin());
  preamble.file_bytes = file.size();
  preamble.body_hash = XXH3_64bits_digest(&hash);
  preamble.own_hash = preamble.hash();
  file.write_at(0, preamble.bytes());
  file.commit();
}

Archive read_archive(const std::filesystem::path& path) {
  auto file = open_file(path);
  if (file.size == 0) {
    refuse_file(file.name, "it is empty");
  }
  try {
    const c10::InferenceMode usable_by_autograd(false);
    return ArchiveReader(std::move(file)).read();
  } catch (const Error& error) {
    fail(error.code(), "cannot load {}: {}", path.string(), error.what());
  }
}

bool is_archive(const std::filesystem::path& path) {
  std::string start(magic.size(), '\0');
  std::error_code ignored;
  return std::filesystem::is_regular_file(path, ignored) &&
         std::ifstream(path, std::ios::binary).read(start.data(), std::ssize(start)) && start == magic;
}

}  // namespace laplace::detail
