#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "model/ops/op_schema.h"

/// The list of ATen ops and element types that a Program may hold. It is checked both when a network is imported and
/// when an archive is read, so that a file cannot call any other op.
namespace laplace::detail {

/// The sorted names of the allowed ops, without namespace, overload or the trailing underscore of an in-place form.
const std::vector<std::string_view>& storable_ops();

/// Looks up an argument of a call by name. Gives its value if it is a constant or left to its default, and null if it
/// is known only when the op runs.
using FixedArguments = std::function<const c10::IValue*(std::string_view name)>;

/// Why this call may not be part of a Program, worded to follow the op's name in a message; empty if it may.
std::string op_refusal(const c10::FunctionSchema& schema, const FixedArguments& fixed);

/// Whether a Program may hold tensors of the at::ScalarType with this number.
bool is_storable_dtype(std::int64_t number);

}  // namespace laplace::detail
