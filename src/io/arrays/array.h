#pragma once

#include <ATen/core/Tensor.h>

#include <array>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "io/bytes.h"
#include "io/shard.h"

namespace laplace::detail {

inline constexpr std::size_t kMostAxes = 16;
inline constexpr std::size_t kMostArrays = 256;
inline constexpr std::uint64_t kMostRowBytes = 4ULL << 30U;

/// A type of number, as each format spells it.
struct NumberType {
  at::ScalarType dtype;
  std::string_view safetensors;
  std::string_view npy;
};

inline constexpr auto kNumberTypes = std::to_array<NumberType>({
    {at::kDouble, "F64", "f8"},
    {at::kFloat, "F32", "f4"},
    {at::kHalf, "F16", "f2"},
    {at::kBFloat16, "BF16", ""},
    {at::kLong, "I64", "i8"},
    {at::kInt, "I32", "i4"},
    {at::kShort, "I16", "i2"},
    {at::kChar, "I8", "i1"},
    {at::kUInt64, "U64", "u8"},
    {at::kUInt32, "U32", "u4"},
    {at::kUInt16, "U16", "u2"},
    {at::kByte, "U8", "u1"},
    {at::kBool, "BOOL", "b1"},
});

/// Where a file keeps an array, and in what form.
struct Array {
  std::string name{};  ///< Empty in a format that holds one array.
  Bytes bytes{};
  std::uint64_t offset = 0;
  std::vector<std::int64_t> shape{};
  at::ScalarType dtype = at::kByte;
  std::string other_type{};  ///< The file's word for the elements, if they are none of kNumberTypes.
  bool big_endian = false;
  bool fortran_order = false;
  bool ends_the_bytes = true;

  [[nodiscard]] std::int64_t rows() const { return shape.empty() ? 0 : shape[0]; }
  [[nodiscard]] std::uint64_t row_bytes() const;
  /// A tensor of its type and shape, but for having no rows.
  [[nodiscard]] at::Tensor no_rows() const;
  [[nodiscard]] std::uint64_t total_bytes() const { return rows() * row_bytes(); }
};

/// Throws invalid_file unless the shape is within the limits and the bytes can hold it. The sizes above need this
/// first.
void check_extent(const Array& array);

/// These parse headers only, check each extent, and throw invalid_file.
Array parse_npy(const Bytes& bytes);
Array parse_idx(const Bytes& bytes);
std::vector<Array> parse_npz(const Bytes& bytes);
std::vector<Array> parse_safetensors(const Bytes& bytes);

/// What these formats keep beside their arrays; empty if there is none.
std::string zip_comment(const Bytes& bytes);
std::string safetensors_metadata(const Bytes& bytes, const std::string& key);

/// One pass over some of an array's rows.
class ArrayCursor {
 public:
  ArrayCursor(Array array, RowRange range);

  /// The next `rows` rows in the file's type, but unsigned types wider than a byte as int64. Throws invalid_file.
  at::Tensor next(std::int64_t rows);

 private:
  void read_in_fortran_order(std::span<char> buffer, std::int64_t rows) const;

  Array array_;
  std::unique_ptr<ByteStream> stream_;
  std::int64_t done_ = 0;
};

}  // namespace laplace::detail
