#pragma once

#include <laplace/data.h>

#include <cstddef>
#include <map>
#include <string>
#include <vector>

/// Handles classes whose names are numbers, as with --classes 3,5,7. In every file format, the target 5 then means the
/// class named "5", which is output 1, and never output 5.
namespace laplace::detail {

/// The target that leaves an output vector out of the loss, as for padding, unless a class has this number as its name.
inline constexpr double kNoClass = -100;

/// Maps each of `names` that is a number to its index in `names`.
std::map<double, std::size_t> numbered_classes(const std::vector<std::string>& names);

/// Wraps `data` so that each target that is a class's numeric name becomes that class's index. One-hot and multi-label
/// targets stay as they are. Reading the result throws invalid_data for a target that names no class.
Data with_classes_by_name(const Data& data);

}  // namespace laplace::detail
