#pragma once

#include <cstdint>
#include <string>

#include "model/model.h"

/// Holds a program against the network that it was made from.
namespace laplace::detail {

/// New tensors of `count` rows: those of `examples`, over and over.
Tensors repeated_rows(const Tensors& examples, std::int64_t count);

/// How two outputs differ beyond rounding, in words that follow "its output"; empty if they do not.
std::string output_difference(const at::Tensor& actual, const at::Tensor& expected);

}  // namespace laplace::detail
