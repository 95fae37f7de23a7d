#include "model/ops/builtins.h"

#include <ATen/ops/scalar_tensor.h>
#include <ATen/ops/stack.h>
#include <ATen/ops/zeros.h>

#include <array>
#include <vector>

#include "core/text.h"

namespace laplace::detail {
namespace {

// A number or a nested list of numbers as a tensor on the CPU, in the widest type of its kind.
at::Tensor tensor_from_numbers(const c10::IValue& value) {
  if (!value.isList()) {
    const auto number = scalar_of(value);
    return at::scalar_tensor(number, number.type());
  }
  std::vector<at::Tensor> rows;
  for (const auto& item : value.toListRef()) {
    rows.push_back(tensor_from_numbers(item));
  }
  return rows.empty() ? at::zeros({0}) : at::stack(rows);
}

c10::IValue numbers_from_tensor(const at::Tensor& tensor) {
  if (tensor.dim() == 0) {
    return tensor.item();
  }
  std::vector<c10::IValue> rows;
  for (const auto& row : tensor.unbind()) {
    rows.push_back(numbers_from_tensor(row));
  }
  return list_of(rows);
}

c10::IValue sizes_as_list(Operands x) {
  const auto sizes = x[0].toTensor().sizes();
  return list_of(std::vector<c10::IValue>(sizes.begin(), sizes.end()));
}

c10::IValue require_condition(Operands x) {
  if (!scalar_of(x[0]).toBool()) {
    fail(ErrorCode::invalid_data, "the network refuses this input: {}", x[1].toStringRef());
  }
  return {};
}

c10::IValue stop_as_unsupported(Operands x) {
  throw Error(ErrorCode::unsupported_network, x[0].toStringRef());
}

constexpr auto other_builtins = std::to_array<Builtin>({
    {"sizes", 1, 1, sizes_as_list},
    {"size", 2, 2, [](Operands x) -> c10::IValue { return x[0].toTensor().size(x[1].toInt()); }},
    {"dim", 1, 1, [](Operands x) -> c10::IValue { return x[0].toTensor().dim(); }},
    {"numel", 1, 1, [](Operands x) -> c10::IValue { return x[0].toTensor().numel(); }},
    {"dtype", 1, 1, [](Operands x) -> c10::IValue { return x[0].toTensor().scalar_type(); }},
    {"is_floating_point", 1, 1, [](Operands x) -> c10::IValue { return x[0].toTensor().is_floating_point(); }},
    {"is_complex", 1, 1, [](Operands x) -> c10::IValue { return x[0].toTensor().is_complex(); }},
    {"tensor", 1, 1, [](Operands x) -> c10::IValue { return tensor_from_numbers(x[0]); }},
    {"tolist", 1, 1, [](Operands x) { return numbers_from_tensor(x[0].toTensor()); }},
    {"is_none", 1, 1, [](Operands x) -> c10::IValue { return x[0].isNone(); }},
    {"is_same", 2, 2, [](Operands x) -> c10::IValue { return x[0].isSameIdentity(x[1]); }},
    {"require", 2, 2, require_condition, Builtin::Effect::stops},
    // Each stands for an op that cannot be stored. The first goes away if nothing uses its result.
    {"unsupported", 1, Builtin::many, stop_as_unsupported, Builtin::Effect::shares},
    {"unsupported_effect", 1, 1, stop_as_unsupported, Builtin::Effect::stops},
});

}  // namespace

const Builtin* find_builtin(std::string_view name) {
  for (const auto table : {number_builtins(), sequence_builtins(), std::span<const Builtin>(other_builtins)}) {
    for (const auto& builtin : table) {
      if (builtin.name == name) {
        return &builtin;
      }
    }
  }
  return nullptr;
}

}  // namespace laplace::detail
