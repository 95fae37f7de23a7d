#pragma once

#include <laplace/data.h>

#include <algorithm>
#include <optional>
#include <string>
#include <vector>

#include "core/ops.h"

/// How a user's tensor may differ from what the network takes.
namespace laplace::detail {

std::vector<std::string> names_of(const auto& inputs) {
  std::vector<std::string> names(inputs.size());
  std::ranges::transform(inputs, names.begin(), [](const auto& input) { return input.name; });
  return names;
}

/// For each of the network's inputs, the place of its tensor among `given`: by name, as x0, x1, …, or by position.
/// Throws invalid_data.
std::vector<std::size_t> match_inputs(const Inputs& given, const std::vector<std::string>& names);

/// The shape that an example of the shape `given` takes to fit `wanted`, in which -1 is any size: by adding or dropping
/// axes of size 1, or by flattening it.
std::optional<Shape> fit_shape(at::IntArrayRef given, at::IntArrayRef wanted);

/// Throws invalid_data, for an input that fit_shape refused.
[[noreturn]] void fail_on_shape(const std::string& name, at::IntArrayRef given, at::IntArrayRef wanted);

/// `values` with examples of this shape.
Tensor with_example_shape(const Tensor& values, at::IntArrayRef shape);

/// `values` as `dtype`. Throws invalid_data if that changes an integer or, on the CPU, a value is not finite.
Tensor checked_cast(const Tensor& values, at::ScalarType dtype, const std::string& name, std::int64_t first_row);

}  // namespace laplace::detail
