#pragma once

#include <laplace/data.h>

#include <cstddef>
#include <map>
#include <string>
#include <vector>

/// Where classes are named by numbers, a number among the targets is a name and never a position, in every format.
namespace laplace::detail {

/// The label that leaves a term out, unless it is a class's name.
inline constexpr double kNoClass = -100;

/// The position of each class whose name is a number.
std::map<double, std::size_t> numbered_classes(const std::vector<std::string>& names);

/// The data with its targets turned from the numbers among its class names into their positions. Targets with a value
/// for each class stay as they are. Reading it throws invalid_data for a target that names no class.
Data with_classes_by_name(const Data& data);

}  // namespace laplace::detail
