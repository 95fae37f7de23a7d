#pragma once

#include <cstdint>
#include <string>

#include "io/arrays/array.h"
#include "io/sink.h"

namespace laplace::detail {

// Shared by the npz and safetensors writers. They know the number of rows from the start, so they lay out every array
// first and then write each batch straight to its place in the file.

/// The type, shape and size that one Field will have in the finished file.
struct PlannedArray {
  NumberType type;
  std::string shape;  ///< As text for the file's header, such as "5, 3".
  std::uint64_t bytes;
};

/// Plans the array for `rows` rows like those of `field`. Throws invalid_argument for a field of text.
PlannedArray plan_array(const Field& field, std::int64_t rows);

/// The bytes of the numbers, one after another, each little-endian and as wide as its type.
template <typename... Numbers>
std::string packed(Numbers... numbers) {
  std::string result;
  (result.append(reinterpret_cast<const char*>(&numbers), sizeof numbers), ...);
  return result;
}

}  // namespace laplace::detail
