#pragma once

#include <ATen/core/dispatch/Dispatcher.h>

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace laplace::detail {

/// What LibTorch's schemas say about an op and its arguments.

/// From "aten::add.Tensor"; empty if this LibTorch has no such op.
std::optional<c10::OperatorHandle> find_op(const std::string& name);
/// "aten::add.Tensor".
std::string full_name(const c10::FunctionSchema& schema);
/// "add", from "aten::add.Tensor".
std::string_view base_name(std::string_view name);
/// The parts of `words` between single spaces.
std::vector<std::string_view> words_of(std::string_view words);

/// Whether `word` is among `words`, which single spaces separate.
bool is_one_of(std::string_view word, std::string_view words);

/// Whether a result may share memory with an argument.
bool may_return_alias(const c10::FunctionSchema& schema);
bool is_written(const c10::Argument& argument);
/// An argument's type, without "optional".
const c10::Type& plain_type(const c10::Argument& argument);
/// Device, layout and pinning: a Program never stores them, and fills them in as it runs.
bool is_placement(const c10::Argument& argument);

}  // namespace laplace::detail
