#pragma once

#include <cstdint>
#include <string>

#include "io/arrays/array.h"
#include "io/sink.h"

namespace laplace::detail {

/// The number of rows is known from the start, so each array has its place in the file and is written there at once.

/// One field as the whole file will hold it.
struct PlannedArray {
  NumberType type;
  std::string shape;  ///< "5, 3"
  std::uint64_t bytes;
};

/// Throws invalid_argument for a field of text.
PlannedArray plan_array(const Field& field, std::int64_t rows);

/// The numbers in little-endian order, each as wide as its type.
template <typename... Numbers>
std::string packed(Numbers... numbers) {
  std::string result;
  (result.append(reinterpret_cast<const char*>(&numbers), sizeof numbers), ...);
  return result;
}

}  // namespace laplace::detail
