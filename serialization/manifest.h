#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "core/record.h"

// The manifest is an archive's table of contents: every key, with its list of values or its tensor's header.
namespace laplace::detail {

/// The tensor types that an archive can hold. Files store a type as its index here, so only ever append to the list.
inline constexpr std::array stored_types{at::kDouble, at::kFloat, at::kHalf,         at::kBFloat16,
                                         at::kLong,   at::kInt,   at::kShort,        at::kChar,
                                         at::kByte,   at::kBool,  at::kComplexFloat, at::kComplexDouble};

/// A tensor's type and shape. The tensors' values follow the manifest in the file, in the order of their entries.
struct TensorHeader {
  at::ScalarType dtype;
  std::vector<std::int64_t> shape;
};

/// Encodes the record's keys, its lists and its tensors' headers, in cereal's portable binary form.
std::string write_manifest(const Record& record);

/// Decodes what write_manifest wrote. `next_tensor` is called for each tensor in order, and supplies its values. Memory
/// use is in proportion to `bytes`, whatever counts a damaged file declares. Throws invalid_file.
Record read_manifest(std::string_view bytes, const std::function<at::Tensor(const TensorHeader&)>& next_tensor);

}  // namespace laplace::detail
