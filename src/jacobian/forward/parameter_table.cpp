#include "jacobian/forward/parameter_table.h"

#include <algorithm>

#include "core/tensor_memory.h"

namespace laplace::detail {
namespace {

/// Several parameters can lie in one storage, as those of a recurrent layer do on a GPU.
bool starts_within(const Tensor& view, const Tensor& parameter) {
  auto last = parameter.storage_offset();
  for (std::int64_t axis = 0; axis < parameter.dim(); ++axis) {
    last += (parameter.size(axis) - 1) * parameter.stride(axis);
  }
  return view.scalar_type() == parameter.scalar_type() && !view.is_conj() && !view.is_neg() &&
         view.storage_offset() >= parameter.storage_offset() && view.storage_offset() <= last;
}

const at::TensorBase& base_of(const Tensor& tensor) {
  return tensor.is_view() ? tensor._base() : tensor;
}

}  // namespace

ParameterTable::ParameterTable(std::vector<Parameter> parameters) : parameters_(std::move(parameters)) {
  for (std::size_t i = 0; i < parameters_.size(); ++i) {
    if (value(i).has_storage() && value(i).numel() > 0) {
      by_storage_.emplace_back(storage_of(value(i)), i);
    }
  }
  std::ranges::sort(by_storage_);
}

std::optional<std::size_t> ParameterTable::find(const Tensor& tensor) const {
  const auto* storage = storage_of(tensor);
  std::optional<std::size_t> found;
  for (auto entry = std::ranges::lower_bound(by_storage_, std::pair(storage, std::size_t{0}));
       entry != by_storage_.end() && entry->first == storage; ++entry) {
    const auto& parameter = value(entry->second);
    if (tensor.is_same(parameter)) {
      return entry->second;
    }
    // A buffer on the same memory is no view of the parameter. Tensors of inference mode do not know their base.
    const bool is_view = tensor.is_inference() || (tensor.is_view() && tensor._base().is_same(base_of(parameter)));
    if (!found && is_view && starts_within(tensor, parameter)) {
      found = entry->second;
    }
  }
  return found;
}

std::optional<Range> ParameterTable::range_of(const Tensor& tensor) const {
  const auto parameter = find(tensor);
  if (!parameter || tensor.numel() == 0 || tensor.is_complex()) {
    return std::nullopt;
  }
  const auto& whole = value(*parameter);
  const auto offset = tensor.storage_offset() - whole.storage_offset();
  if (have_one_geometry(tensor, whole) ||
      (tensor.is_contiguous() && whole.is_contiguous() && offset + tensor.numel() <= whole.numel())) {
    return Range{.parameter = *parameter, .offset = offset, .size = tensor.numel()};
  }
  return std::nullopt;
}

Tensor ParameterTable::same_view(const Tensor& view, std::size_t parameter, const Tensor& stand_in) const {
  const auto& whole = value(parameter);
  if (have_one_geometry(view, whole)) {
    return stand_in;
  }
  return stand_in.as_strided(view.sizes(), view.strides(),
                             view.storage_offset() - whole.storage_offset() + stand_in.storage_offset());
}

}  // namespace laplace::detail
