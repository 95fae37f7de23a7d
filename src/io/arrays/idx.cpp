#include "core/text.h"
#include "io/arrays/array.h"

namespace laplace::detail {
namespace {

at::ScalarType idx_type(const Bytes& bytes, unsigned char code) {
  switch (code) {
    case 0x08:
      return at::kByte;
    case 0x09:
      return at::kChar;
    case 0x0B:
      return at::kShort;
    case 0x0C:
      return at::kInt;
    case 0x0D:
      return at::kFloat;
    case 0x0E:
      return at::kDouble;
    default:
      refuse_file(bytes.name, text("it begins like an IDX file, but {:#04x} is not an IDX type", code));
  }
}

}  // namespace

Array parse_idx(const Bytes& bytes) {
  const auto stream = bytes.open();
  const auto word = [&] {
    const auto part = stream->take(4);
    if (part.size() < 4) {
      refuse_file(bytes.name, "its IDX header is cut short; copy the file again");
    }
    std::uint32_t value = 0;
    for (const unsigned char byte : part) {
      value = value << 8U | byte;
    }
    return value;
  };
  const auto magic = word();
  const auto axes = magic & 0xFFU;
  Array array{.bytes = bytes, .offset = 4 + (4 * axes), .dtype = idx_type(bytes, magic >> 8U), .big_endian = true};
  for (std::uint32_t axis = 0; axis < axes; ++axis) {
    array.shape.push_back(word());
  }
  check_extent(array);
  return array;
}

}  // namespace laplace::detail
