#pragma once

#include <ATen/core/dispatch/Dispatcher.h>

#include <optional>
#include <string>
#include <string_view>
#include <vector>

/// Helpers for ops' names, and for what LibTorch's schemas say about an op and its arguments.
namespace laplace::detail {

/// Looks up an op by a name such as "aten::add.Tensor"; empty if this LibTorch has no such op.
std::optional<c10::OperatorHandle> find_op(const std::string& name);
/// The op's name with its namespace and overload, such as "aten::add.Tensor".
std::string full_name(const c10::FunctionSchema& schema);
/// An op's name without its namespace and overload: "add" for "aten::add.Tensor". The result is a view of `name`.
std::string_view base_name(std::string_view name);
/// The parts of `words` between single spaces.
std::vector<std::string_view> words_of(std::string_view words);

/// Whether `word` is among `words`, which single spaces separate.
bool is_one_of(std::string_view word, std::string_view words);

/// Whether a result may share memory with an argument.
bool may_return_alias(const c10::FunctionSchema& schema);
/// Whether the op overwrites this argument.
bool is_written(const c10::Argument& argument);
/// The argument's type, or T if that is Optional[T].
const c10::Type& plain_type(const c10::Argument& argument);
/// Whether the argument is a device, a layout or `pin_memory`. A Program never stores these, and fills them in as it
/// runs.
bool is_placement(const c10::Argument& argument);

/// Whether an entry of the list in x[indices] is a mask of truth values, and not integers or None.
bool is_mask_index(const c10::IValue& index);

}  // namespace laplace::detail
