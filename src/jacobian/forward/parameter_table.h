#pragma once

#include <ATen/ops/view_as_real.h>

#include <cstddef>
#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "core/ops.h"
#include "model/model.h"

namespace laplace::detail {

/// Whether the parameter's values are real or complex numbers, which can have a posterior.
inline bool is_continuous(const Tensor& parameter) {
  return parameter.is_floating_point() || parameter.is_complex();
}

/// A view of a parameter's weights. A complex number is two of them, its real and its imaginary part.
inline Tensor real_view(const Tensor& parameter) {
  return parameter.is_complex() ? at::view_as_real(parameter) : parameter;
}

inline std::int64_t weight_count(const Tensor& parameter) {
  return parameter.numel() * (parameter.is_complex() ? 2 : 1);
}

/// Consecutive weights of a flattened parameter.
struct Range {
  std::size_t parameter = 0;
  std::int64_t offset = 0;
  std::int64_t size = 0;

  bool operator==(const Range&) const = default;
};

/// A network's parameters as they are now, and the way back to them from their views.
class ParameterTable {
 public:
  explicit ParameterTable(std::vector<Parameter> parameters);

  [[nodiscard]] const std::vector<Parameter>& all() const { return parameters_; }
  [[nodiscard]] const Tensor& value(std::size_t parameter) const { return parameters_[parameter].value; }

  /// The parameter that the tensor is, or is a view of with the same type.
  [[nodiscard]] std::optional<std::size_t> find(const Tensor& tensor) const;
  /// What the tensor shows, if it is consecutive values of a parameter in their own order.
  [[nodiscard]] std::optional<Range> range_of(const Tensor& tensor) const;
  /// The view of `stand_in`, which has the parameter's strides, that `view` is of the parameter.
  [[nodiscard]] Tensor same_view(const Tensor& view, std::size_t parameter, const Tensor& stand_in) const;

 private:
  std::vector<Parameter> parameters_;
  std::vector<std::pair<const void*, std::size_t>> by_storage_;  // sorted
};

}  // namespace laplace::detail
