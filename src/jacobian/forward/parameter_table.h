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

/// A parameter's weights as a real view. A complex number counts as two weights: its real and its imaginary part.
inline Tensor real_view(const Tensor& parameter) {
  return parameter.is_complex() ? at::view_as_real(parameter) : parameter;
}

inline std::int64_t weight_count(const Tensor& parameter) {
  return parameter.numel() * (parameter.is_complex() ? 2 : 1);
}

/// Consecutive weights of a flattened parameter.
struct Range {
  std::size_t parameter = 0;  ///< Index in ParameterTable::all.
  std::int64_t offset = 0;
  std::int64_t size = 0;

  bool operator==(const Range&) const = default;
};

/// A network's parameters, with a lookup from any tensor to the parameter that it is a view of. This is how a forward
/// pass recognises parameters among an op's arguments. It is out of date once the network moves to another device.
class ParameterTable {
 public:
  explicit ParameterTable(std::vector<Parameter> parameters);

  [[nodiscard]] const std::vector<Parameter>& all() const { return parameters_; }
  [[nodiscard]] const Tensor& value(std::size_t parameter) const { return parameters_[parameter].value; }

  /// Index of the parameter that `tensor` is, or is a view of with the same element type.
  [[nodiscard]] std::optional<std::size_t> find(const Tensor& tensor) const;
  /// The weights that `tensor` views, if they are consecutive values of one real parameter, in the parameter's order.
  [[nodiscard]] std::optional<Range> range_of(const Tensor& tensor) const;
  /// Given a `view` of a parameter, takes the corresponding view of `stand_in`, which must have the parameter's shape
  /// and strides.
  [[nodiscard]] Tensor same_view(const Tensor& view, std::size_t parameter, const Tensor& stand_in) const;

 private:
  std::vector<Parameter> parameters_;
  std::vector<std::pair<const void*, std::size_t>> by_storage_;  // sorted
};

}  // namespace laplace::detail
