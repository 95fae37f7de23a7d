#pragma once

// The free functions of ATen that the upper layers use. All of ATen/ATen.h takes three times as long to parse.
#include <ATen/TensorOperators.h>
#include <ATen/core/Tensor.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/eye.h>
#include <ATen/ops/full.h>
#include <ATen/ops/ones.h>
#include <ATen/ops/ones_like.h>
#include <ATen/ops/stack.h>
#include <ATen/ops/tensor.h>
#include <ATen/ops/where.h>
#include <ATen/ops/zeros.h>
#include <ATen/ops/zeros_like.h>

#include <cstdint>
#include <vector>

namespace laplace::detail {

using at::Tensor;
using Tensors = std::vector<at::Tensor>;
using Shape = std::vector<std::int64_t>;

/// Concatenates like at::cat, but returns a single part as it is, without a copy.
inline Tensor join(const Tensors& parts, std::int64_t axis) {
  return parts.size() == 1 ? parts.front() : at::cat(parts, axis);
}

/// Adds `part` to `sum`, which may start undefined. Nothing is changed in place, so autograd can differentiate it.
inline void accumulate(Tensor& sum, const Tensor& part) {
  sum = sum.defined() ? sum + part : part;
}

/// Copies a tensor's values to the host, flattened and converted to `Number`.
template <typename Number>
std::vector<Number> to_vector(const Tensor& values) {
  const auto host = values.detach().to(at::kCPU, c10::CppTypeToScalarType<Number>::value).contiguous();
  const auto* first = host.template const_data_ptr<Number>();
  return {first, first + host.numel()};
}

/// The Euclidean norm of all the values, computed in float64.
inline double norm_of(const Tensor& values) {
  return values.detach().to(at::kDouble).norm().item<double>();
}

/// The shape without its axes of size 1.
inline Shape squeezed(at::IntArrayRef shape) {
  auto result = shape.vec();
  std::erase(result, 1);
  return result;
}

}  // namespace laplace::detail
