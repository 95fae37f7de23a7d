#include "model/program/aten_call.h"

#include <ATen/ScalarOps.h>
#include <ATen/core/jit_type.h>

#include <algorithm>

#include "core/text.h"
#include "model/ops/builtins.h"
#include "model/ops/op_table.h"

namespace laplace::detail {
namespace {

at::Tensor tensor_argument(const c10::IValue& value) {
  if (value.isScalar()) {  // as in x * 2
    return at::native::wrapped_scalar_tensor(value.toScalar());
  }
  TORCH_CHECK(value.isTensor() && value.toTensor().defined(), "expected a tensor, and got ", value.tagKind());
  return value.toTensor();
}

bool is_absent(const c10::IValue& value) {
  return value.isNone() || (value.isTensor() && !value.toTensor().defined());
}

template <typename Item, typename Convert>
c10::IValue typed_list(Operands items, const Convert& convert) {
  c10::List<Item> result;
  result.reserve(items.size());
  for (const auto& item : items) {
    result.push_back(convert(item));
  }
  return result;
}

c10::IValue list_argument(Operands items, const c10::Type& item_type) {
  switch (item_type.kind()) {
    case c10::TypeKind::TensorType:
      return typed_list<at::Tensor>(items, tensor_argument);
    case c10::TypeKind::OptionalType:
      return typed_list<std::optional<at::Tensor>>(
          items, [](const auto& item) { return is_absent(item) ? std::nullopt : std::optional(item.toTensor()); });
    case c10::TypeKind::IntType:
    case c10::TypeKind::SymIntType:
      return typed_list<std::int64_t>(items, [](const auto& item) { return scalar_of(item).toLong(); });
    case c10::TypeKind::FloatType:
      return typed_list<double>(items, [](const auto& item) { return scalar_of(item).toDouble(); });
    case c10::TypeKind::BoolType:
      return typed_list<bool>(items, [](const auto& item) { return scalar_of(item).toBool(); });
    default:
      TORCH_CHECK(false, "a list of ", item_type.str(), " cannot be an argument");
  }
}

// Kernels trust a boxed argument to have exactly the schema's type, and an enumeration to be in range.
c10::IValue schema_argument(const c10::IValue& value, const c10::Argument& argument) {
  if (is_absent(value) && argument.type()->kind() == c10::TypeKind::OptionalType) {
    return {};
  }
  const auto& type = plain_type(argument);
  switch (type.kind()) {
    case c10::TypeKind::TensorType:
      return is_written(argument) ? value.toTensor() : tensor_argument(value);
    case c10::TypeKind::IntType:
    case c10::TypeKind::SymIntType:
      return scalar_of(value).toLong();
    case c10::TypeKind::FloatType:
      return scalar_of(value).toDouble();
    case c10::TypeKind::BoolType:
      return scalar_of(value).toBool();
    case c10::TypeKind::NumberType:
      return scalar_of(value);
    case c10::TypeKind::StringType:
      TORCH_CHECK(value.isString(), "expected a string, and got ", value.tagKind());
      return value;
    case c10::TypeKind::ScalarTypeType:
      TORCH_CHECK(is_storable_dtype(value.toInt()), "element type ", value.toInt(), " is not supported");
      return value;
    case c10::TypeKind::MemoryFormatType:
      TORCH_CHECK(value.toInt() >= 0 && value.toInt() <= static_cast<int>(at::MemoryFormat::ChannelsLast3d),
                  "there is no memory format ", value.toInt());
      return value;
    case c10::TypeKind::ListType:
      if (value.isList()) {
        return list_argument(value.toListRef(), *type.containedType(0));
      }
      return list_argument(std::vector(static_cast<std::size_t>(argument.N().value_or(1)), value),
                           *type.containedType(0));
    default:
      TORCH_CHECK(false, "'", argument.name(), "' has the type ", type.str(), ", which cannot be an argument");
  }
}

c10::OperatorHandle existing_op(const std::string& name) {
  const auto op = find_op(name);
  if (!op) {
    fail(ErrorCode::invalid_file, "its network uses the op {}, which this version of LibTorch does not have", name);
  }
  return *op;
}

// A long constant list is converted on each call and not kept, since a small file could name it in many nodes.
bool is_long_list(const c10::IValue& value) {
  return value.isList() && value.toListRef().size() > 16;
}

// Whether the op needs this argument on the CPU, wherever the rest of it runs.
bool is_read_on_host(const c10::Argument& argument) {
  return is_one_of(argument.name(), "lengths batch_sizes tensor_indices_or_sections");
}

}  // namespace

AtenCall::AtenCall(const GraphNode& node, const Graph& graph) : op_(existing_op(node.op)), check_(op_.schema()) {
  const auto& schema = op_.schema();
  const auto& arguments = schema.arguments();
  std::vector<const c10::IValue*> known(arguments.size());
  std::size_t matched = 0;
  fixed_.resize(arguments.size());
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    const auto& argument = arguments[i];
    const auto name = std::ranges::find(node.names, argument.name());
    if (is_placement(argument)) {
      if (plain_type(argument).kind() == c10::TypeKind::DeviceObjType) {
        devices_.push_back(i);
      }
    } else if (name == node.names.end()) {
      if (!argument.default_value()) {
        fail(ErrorCode::invalid_file, "its network calls {} without '{}'", node.op, argument.name());
      }
      known[i] = &(fixed_[i] = *argument.default_value());
    } else {
      ++matched;
      const auto value = node.inputs.at(static_cast<std::size_t>(name - node.names.begin()));
      const auto constant = graph.constants.find(value);
      known[i] = constant != graph.constants.end() ? &constant->second : nullptr;
      if (known[i] != nullptr && !is_long_list(*known[i])) {
        fixed_[i] = schema_argument(*known[i], argument);
      } else {
        varying_.push_back({i, value, is_read_on_host(argument)});
      }
      if (is_written(argument)) {
        written_.push_back(value);
      }
    }
  }
  if (matched != node.inputs.size() || node.outputs.size() != schema.returns().size()) {
    fail(ErrorCode::invalid_file, "its network calls {} with ({}), which this version of LibTorch does not take",
         node.op, list_text(node.names));
  }
  const auto refusal = op_refusal(schema, [&](std::string_view name) {
    const auto position = schema.argumentIndexWithName(name);
    return position ? known[static_cast<std::size_t>(*position)] : nullptr;
  });
  if (!refusal.empty()) {
    fail(ErrorCode::invalid_file, "its network's op {} {}. If a later version wrote the file, upgrade laplace", node.op,
         refusal);
  }
}

void AtenCall::run(const std::vector<c10::IValue>& values, at::Device device, torch::jit::Stack& stack) const {
  stack = fixed_;
  const auto& arguments = op_.schema().arguments();
  for (const auto& [position, value, on_host] : varying_) {
    stack[position] = schema_argument(values[value], arguments[position]);
    if (on_host && stack[position].isTensor()) {
      stack[position] = stack[position].toTensor().cpu();
    }
  }
  for (const auto position : devices_) {
    stack[position] = device;
  }
  check_.run(stack);
  op_.callBoxed(stack);
  for (auto& result : stack) {
    if (result.isList()) {
      result = list_of(result.toListRef());
    } else if (!device.is_cpu() && result.isTensor() && result.toTensor().is_cpu() && result.toTensor().dim() > 0) {
      result = result.toTensor().to(device);  // a packed sequence's lengths: a program keeps everything on one device
    }
  }
}

}  // namespace laplace::detail
