#include "model/ops/op_schema.h"

#include <ATen/core/jit_type.h>

#include <algorithm>

namespace laplace::detail {

std::optional<c10::OperatorHandle> find_op(const std::string& name) {
  const auto dot = name.find('.');
  return c10::Dispatcher::singleton().findSchema(
      {name.substr(0, dot), dot == std::string::npos ? "" : name.substr(dot + 1)});
}

std::string full_name(const c10::FunctionSchema& schema) {
  return schema.overload_name().empty() ? schema.name() : schema.name() + "." + schema.overload_name();
}

std::string_view base_name(std::string_view name) {
  name = name.substr(0, name.find('.'));
  return name.substr(name.rfind(':') + 1);
}

std::vector<std::string_view> words_of(std::string_view words) {
  std::vector<std::string_view> parts;
  for (std::size_t start = 0; start < words.size(); start += parts.back().size() + 1) {
    parts.push_back(words.substr(start, words.find(' ', start) - start));
  }
  return parts;
}

bool is_one_of(std::string_view word, std::string_view words) {
  for (std::size_t start = 0; start < words.size();) {
    const auto next = words.substr(start, words.find(' ', start) - start);
    if (next == word) {
      return true;
    }
    start += next.size() + 1;
  }
  return false;
}

bool may_return_alias(const c10::FunctionSchema& schema) {
  return std::ranges::any_of(schema.returns(), [](const auto& result) { return result.alias_info() != nullptr; }) ||
         is_one_of(base_name(schema.name()),  // their schemas do not say so
                   "atleast_1d atleast_2d atleast_3d broadcast_tensors cartesian_prod conj_physical einsum meshgrid "
                   "sum_to_size type_as unsafe_chunk unsafe_split unsafe_split_with_sizes");
}

bool is_written(const c10::Argument& argument) {
  return argument.alias_info() != nullptr && argument.alias_info()->isWrite();
}

const c10::Type& plain_type(const c10::Argument& argument) {
  const auto* optional = argument.real_type()->castRaw<c10::OptionalType>();
  return optional != nullptr ? *optional->getElementType() : *argument.real_type();
}

bool is_placement(const c10::Argument& argument) {
  const auto kind = plain_type(argument).kind();
  return kind == c10::TypeKind::DeviceObjType || kind == c10::TypeKind::LayoutType || argument.name() == "pin_memory";
}

bool is_mask_index(const c10::IValue& index) {
  return index.isTensor() && index.toTensor().defined() && index.toTensor().element_size() == 1;
}

}  // namespace laplace::detail
