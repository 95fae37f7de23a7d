#include "model/import/zip_file.h"

#include <ATen/ops/empty.h>
#include <zip.h>

#include <algorithm>

#include "core/memory.h"
#include "core/tensor_memory.h"
#include "core/text.h"

namespace laplace::detail {

ZipFile::ZipFile(const std::filesystem::path& path) {
  auto* opened = zip_open(path.c_str(), ZIP_RDONLY, nullptr);
  if (opened == nullptr) {
    fail(ErrorCode::invalid_file, "it is a zip file that is cut short or damaged. Copy or export it again");
  }
  archive_.reset(opened, zip_discard);
  const auto count = static_cast<std::uint64_t>(zip_get_num_entries(opened, 0));
  auto bytes_left = std::filesystem::file_size(path);  // entries that overlap would each expand the same bytes
  for (std::uint64_t index = 0; index < count; ++index) {
    zip_stat_t stat;
    if (zip_stat_index(opened, index, 0, &stat) != 0 || stat.comp_size > bytes_left) {
      fail(ErrorCode::invalid_file, "its entries declare more bytes than it has. Copy or export it again");
    }
    bytes_left -= stat.comp_size;
    if (const char* found = zip_get_name(opened, index, ZIP_FL_ENC_RAW)) {
      const std::string name = found;
      entries_.emplace(name.substr(name.find('/') + 1), index);
    }
  }
}

at::Tensor ZipFile::bytes(const std::string& name) const {
  const auto check = [&](bool valid) {
    if (!valid) {
      fail(ErrorCode::invalid_file, "its entry '{}' is missing or damaged. Copy or export it again", name);
    }
  };
  constexpr std::uint64_t best_compression = 1100;  // of deflate
  zip_stat_t stat;
  check(has(name) && zip_stat_index(archive_.get(), entries_.at(name), 0, &stat) == 0);
  check(stat.size <= stat.comp_size * (stat.comp_method == ZIP_CM_STORE ? 1 : best_compression));
  const auto size = static_cast<std::int64_t>(stat.size);
  if (size > 1 << 26 && size > host_memory_limit()) {
    fail(ErrorCode::invalid_file, "its entry '{}' of {} is larger than this host's memory", name,
         bytes_text(static_cast<double>(size)));
  }
  const std::unique_ptr<zip_file_t, decltype(&zip_fclose)> entry(zip_fopen_index(archive_.get(), stat.index, 0),
                                                                 zip_fclose);
  check(entry != nullptr);
  auto result = at::empty({size}, at::kByte);
  for (std::int64_t done = 0; done < size;) {
    const auto wanted = static_cast<std::uint64_t>(std::min<std::int64_t>(size - done, 1 << 30));
    const auto count = zip_fread(entry.get(), result.data_ptr<std::uint8_t>() + done, wanted);
    check(count > 0);
    done += count;
  }
  // Reading past the end compares the checksum, which PyTorch can be told to leave at 0.
  char past_the_end = 0;
  check(stat.crc == 0 || zip_fread(entry.get(), &past_the_end, 1) == 0);
  return result;
}

std::string ZipFile::string(const std::string& name) const {
  return std::string(bytes_of(bytes(name)));
}

}  // namespace laplace::detail
