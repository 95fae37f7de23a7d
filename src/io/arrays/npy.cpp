#include <algorithm>
#include <charconv>
#include <cstring>

#include "core/text.h"
#include "io/arrays/array.h"

namespace laplace::detail {
namespace {

constexpr std::uint32_t kMostNpyHeaderBytes = 1U << 20U;

/// A Python dict such as {'descr': '<f4', 'fortran_order': False, 'shape': (3, 2), }.
class NpyHeader {
 public:
  NpyHeader(std::string file, std::string dict) : file_(std::move(file)), dict_(std::move(dict)) {
    std::erase(dict_, ' ');
    std::ranges::replace(dict_, '"', '\'');
  }

  void read_type(Array& array) const {
    const auto value = after("descr");
    const auto type = value.starts_with('\'') ? value.substr(1, value.find('\'', 1) - 1) : "record";
    if (type.size() < 2) {
      refuse("descr");
    }
    array.big_endian = type.starts_with('>');
    const auto code = type.substr(std::string_view("<>|=").find(type[0]) == std::string_view::npos ? 0 : 1);
    if (const auto* known = std::ranges::find(kNumberTypes, code, &NumberType::npy); known != kNumberTypes.end()) {
      array.dtype = known->dtype;
    } else {
      array.other_type = code[0] == 'O' ? "object" : type.substr(0, 20);
    }
  }

  [[nodiscard]] bool fortran_order() const {
    const auto value = after("fortran_order");
    if (!value.starts_with("True") && !value.starts_with("False")) {
      refuse("fortran_order");
    }
    return value.starts_with("True");
  }

  [[nodiscard]] std::vector<std::int64_t> shape() const {
    auto rest = after("shape");
    const auto accept = [&](char symbol) {
      const bool found = rest.starts_with(symbol);
      rest.remove_prefix(found ? 1 : 0);
      return found;
    };
    if (!accept('(')) {
      refuse("shape");
    }
    std::vector<std::int64_t> sizes;
    while (!accept(')')) {
      std::int64_t size = 0;
      const auto [end, error] = std::from_chars(rest.data(), rest.data() + rest.size(), size);
      if (error != std::errc() || size < 0) {
        refuse("shape");
      }
      sizes.push_back(size);
      rest.remove_prefix(end - rest.data());
      accept('L');  // Python 2
      accept(',');
    }
    return sizes;
  }

 private:
  [[nodiscard]] std::string_view after(std::string_view key) const {
    const auto label = text("'{}':", key);
    const auto start = dict_.find(label);
    if (start == std::string::npos) {
      refuse(key);
    }
    return std::string_view(dict_).substr(start + label.size());
  }

  [[noreturn]] void refuse(std::string_view key) const {
    refuse_file(file_, text("its npy header has no valid '{}'; write it again with numpy.save", key));
  }

  std::string file_;
  std::string dict_;
};

}  // namespace

Array parse_npy(const Bytes& bytes) {
  const auto stream = bytes.open();
  const auto take = [&](std::size_t count) {
    auto part = stream->take(count);
    if (part.size() < count) {
      refuse_file(bytes.name, "its npy header is cut short; copy the file again");
    }
    return part;
  };
  const auto magic = take(8);
  if (!magic.starts_with("\x93NUMPY") || magic[6] < 1 || magic[6] > 3) {
    refuse_file(bytes.name, "it is not in version 1, 2 or 3 of the npy format; write it with numpy.save");
  }
  const std::size_t length_bytes = magic[6] == 1 ? 2 : 4;
  std::uint32_t length = 0;
  std::memcpy(&length, take(length_bytes).data(), length_bytes);
  if (length > kMostNpyHeaderBytes) {
    refuse_file(bytes.name, text("its npy header has {}, and the limit is {}", bytes_text(length),
                                 bytes_text(kMostNpyHeaderBytes)));
  }
  const NpyHeader header(bytes.name, take(length));
  Array array{.bytes = bytes,
              .offset = magic.size() + length_bytes + length,
              .shape = header.shape(),
              .fortran_order = header.fortran_order()};
  header.read_type(array);
  check_extent(array);
  return array;
}

}  // namespace laplace::detail
