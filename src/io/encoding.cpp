#include "io/encoding.h"

#include <algorithm>
#include <optional>

namespace laplace::detail {
namespace {

constexpr char32_t kReplacement = 0xFFFD;

void append_utf8(std::string& to, char32_t point) {
  if (point < 0x80) {
    to += static_cast<char>(point);
    return;
  }
  const unsigned tail = 1U + static_cast<unsigned>(point >= 0x800) + static_cast<unsigned>(point >= 0x10000);
  to += static_cast<char>((0xFF80U >> tail) | (point >> (6 * tail)));
  for (unsigned i = tail; i-- > 0;) {
    to += static_cast<char>(0x80U | ((point >> (6 * i)) & 0x3FU));
  }
}

/// Removes one character from the front. If the bytes are not UTF-8, removes one of them and gives nothing.
std::optional<char32_t> take_utf8(std::string_view& rest) {
  const unsigned lead = static_cast<unsigned char>(rest.front());
  rest.remove_prefix(1);
  if (lead < 0x80) {
    return lead;
  }
  const unsigned tail = 1U + static_cast<unsigned>(lead >= 0xE0) + static_cast<unsigned>(lead >= 0xF0);
  if (lead < 0xC2 || lead > 0xF4 || rest.size() < tail) {
    return {};
  }
  char32_t point = lead & (0x3FU >> tail);
  for (const unsigned char byte : rest.substr(0, tail)) {
    if ((byte & 0xC0U) != 0x80) {
      return {};
    }
    point = point << 6U | (byte & 0x3FU);
  }
  rest.remove_prefix(tail);
  return point;
}

/// For the Latin, Greek and Cyrillic alphabets, whatever the locale.
char32_t lower_case(char32_t point) {
  const auto within = [point](char32_t first, char32_t last) { return point >= first && point <= last; };
  if (within('A', 'Z') || (within(0xC0, 0xDE) && point != 0xD7) || within(0x391, 0x3AB) || within(0x410, 0x42F)) {
    return point + 0x20;
  }
  if (within(0x400, 0x40F)) {
    return point + 0x50;
  }
  if (within(0x100, 0x137) || within(0x14A, 0x177)) {
    return point | 1U;
  }
  return within(0x139, 0x148) || within(0x179, 0x17E) ? point + (point & 1U) : point;
}

class Utf16Stream final : public ByteStream {
 public:
  Utf16Stream(const Bytes& bytes, std::size_t start, bool big_endian)
      : name_(bytes.name), units_(bytes.open(start)), high_byte_(big_endian ? 0 : 1) {}

  std::size_t read(std::span<char> buffer) override {
    while (decoded_.size() < buffer.size() && decode_more()) {
    }
    const auto count = decoded_.copy(buffer.data(), buffer.size());
    decoded_.erase(0, count);
    return count;
  }

 private:
  bool decode_more() {
    const auto raw = units_->take(1U << 16U);
    if (raw.size() % 2 != 0) {
      refuse_file(name_, "its UTF-16 text is cut short; save it again");
    }
    for (std::size_t i = 0; i < raw.size(); i += 2) {
      const char32_t unit = (static_cast<unsigned char>(raw[i + high_byte_]) * 256U) +
                            static_cast<unsigned char>(raw[i + 1 - high_byte_]);
      const bool opens_pair = (unit & 0xFC00U) == 0xD800;
      if ((unit & 0xFC00U) == 0xDC00) {
        append_utf8(decoded_, opened_ == 0 ? kReplacement : 0x10000 + ((opened_ & 0x3FFU) << 10U) + (unit & 0x3FFU));
      } else {
        if (opened_ != 0) {
          append_utf8(decoded_, kReplacement);
        }
        if (!opens_pair) {
          append_utf8(decoded_, unit);
        }
      }
      opened_ = opens_pair ? unit : 0;
    }
    return !raw.empty();
  }

  std::string name_;
  std::unique_ptr<ByteStream> units_;
  std::size_t high_byte_;
  char32_t opened_ = 0;
  std::string decoded_;
};

}  // namespace

std::unique_ptr<ByteStream> open_text(const Bytes& bytes) {
  const auto head = bytes.head(256);
  const bool has_mark = head.starts_with("\xFF\xFE") || head.starts_with("\xFE\xFF");
  const bool has_zero_unit = head.find(std::string(3, '\0')) != std::string::npos;
  if (!has_zero_unit && (has_mark || (head.size() >= 4 && (head[0] == 0) != (head[1] == 0)))) {
    return std::make_unique<Utf16Stream>(bytes, has_mark ? 2 : 0, head[0] == 0 || head[0] == '\xFE');
  }
  if (head.find('\0') != std::string::npos) {
    refuse_file(bytes.name, "it is not a safetensors, npz, npy or IDX file, nor a table in UTF-8, UTF-16 or Latin-1");
  }
  return bytes.open(head.starts_with("\xEF\xBB\xBF") ? 3 : 0);
}

std::string to_utf8(std::string_view raw) {
  bool valid = true;
  for (auto rest = raw; valid && !rest.empty();) {
    valid = take_utf8(rest).has_value();
  }
  if (valid) {
    return std::string(raw);
  }
  constexpr std::u32string_view kFrom0x80 = U"€\uFFFD‚ƒ„…†‡ˆ‰Š‹Œ\uFFFDŽ\uFFFD\uFFFD‘’“”•–—˜™š›œ\uFFFDžŸ";
  static_assert(kFrom0x80.size() == 0x20);
  std::string result;
  for (const unsigned char byte : raw) {
    append_utf8(result, byte >= 0x80 && byte < 0xA0 ? kFrom0x80[byte - 0x80] : byte);
  }
  return result;
}

std::string_view trimmed(std::string_view raw) {
  for (std::size_t before = 0; before != raw.size();) {
    before = raw.size();
    for (const std::string_view space : {" ", "\t", "\xC2\xA0"}) {
      raw.remove_prefix(raw.starts_with(space) ? space.size() : 0);
      raw.remove_suffix(raw.ends_with(space) ? space.size() : 0);
    }
  }
  return raw;
}

std::string loose_key(std::string_view name) {
  constexpr std::u32string_view kIgnored = U" _\t\r\n\u00A0\u200B\uFEFF";
  name.remove_prefix(name.starts_with("# ") ? 2 : 0);
  std::string key;
  while (!name.empty()) {
    const auto point = take_utf8(name).value_or(kReplacement);
    if (point == U'ß') {
      key += "ss";  // as in its upper case
    } else if (kIgnored.find(point) == std::u32string_view::npos) {
      append_utf8(key, lower_case(point));
    }
  }
  return key;
}

}  // namespace laplace::detail
