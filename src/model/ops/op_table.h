#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "model/ops/op_schema.h"

/// Which ATen ops and element types a Program may hold.
namespace laplace::detail {

/// The closed table, without namespace, overload or in-place mark.
const std::vector<std::string_view>& storable_ops();

/// An argument's value if it is fixed or left to its default, and null if it is only known when the op runs.
using FixedArguments = std::function<const c10::IValue*(std::string_view name)>;

/// Why this call may not be part of a Program, in words that follow the op's name; empty if it may.
std::string op_refusal(const c10::FunctionSchema& schema, const FixedArguments& fixed);

/// Whether a Program may hold tensors of the type with this number.
bool is_storable_dtype(std::int64_t number);

}  // namespace laplace::detail
