#include "fuzz/op_call.h"

#include <ATen/ATen.h>

#include <cstdlib>
#include <numeric>

#include "core/text.h"
#include "fuzz/words.h"
#include "model/building/graph_builder.h"
#include "model/ops/op_table.h"
#include "model/program/program.h"
#include "serialization/manifest.h"

namespace laplace::fuzz {
namespace {

at::Tensor parse_tensor(const std::string& word) {
  const auto* dtype = std::ranges::find(detail::stored_types, word.substr(0, word.find(':')), detail::dtype_text);
  const auto start = word.find(':') + 1;
  std::vector<std::int64_t> sizes;
  double count = 1;
  for (const auto& size : split(word.substr(start, word.find_first_of("*~^") - start), 'x')) {
    count *=
        static_cast<double>(std::max<std::int64_t>(1, sizes.emplace_back(std::strtoll(size.c_str(), nullptr, 10))));
  }
  TORCH_CHECK(dtype != detail::stored_types.end() && count <= 4096, "not a small tensor");
  auto values = at::arange(c10::multiply_integers(sizes), at::kDouble).view(sizes);
  if (const auto star = word.find('*'); star != std::string::npos) {
    values.fill_(std::strtod(word.substr(star + 1).c_str(), nullptr));
  } else {
    values = at::isIntegralType(*dtype, /*includeBool=*/true) ? values.remainder_(2) : values.cos_().abs_();
  }
  values = values.to(*dtype);
  if (word.ends_with('~')) {
    std::vector<std::int64_t> axes(sizes.size());
    std::iota(axes.rbegin(), axes.rend(), 0);
    values = values.permute(axes).contiguous().permute(axes);
  } else if (word.ends_with('^')) {
    values = values.flatten()[0].clone().expand(sizes);
  }
  return values.requires_grad_(values.is_floating_point());
}

c10::IValue parse_constant(const std::string& word) {
  if (word.starts_with('\'')) {
    return word.substr(1);
  }
  if (word == "none") {
    return {};
  }
  if (word == "true" || word == "false") {
    return word == "true";
  }
  if (word.find_first_not_of("-0123456789") == std::string::npos) {
    return static_cast<std::int64_t>(std::strtoll(word.c_str(), nullptr, 10));
  }
  return std::strtod(word.c_str(), nullptr);
}

detail::ValueId parse_item(detail::GraphBuilder& builder, const std::string& word, bool is_written) {
  if (word.starts_with('\'') || word.find(':') == std::string::npos) {
    return builder.constant(parse_constant(word));
  }
  const auto tensor = builder.tensor(detail::TensorRole::constant, {.name = "", .value = parse_tensor(word)});
  return is_written ? builder.op("clone", {{"self", tensor}}) : tensor;
}

detail::ValueId parse_value(detail::GraphBuilder& builder, const std::string& word, bool is_written) {
  if (!word.starts_with('[')) {
    return parse_item(builder, word, is_written);
  }
  detail::Values items;
  for (const auto& item : split(word.substr(1, word.find(']') - 1), ',')) {
    items.push_back(parse_item(builder, item, false));
  }
  return builder.builtin("list", items);
}

}  // namespace

void run_op_call(std::string_view call) {
  const auto words = split(call, ' ');
  TORCH_CHECK(!words.empty(), "no op");
  const auto op = detail::find_op(words[0]);
  detail::GraphBuilder builder;
  builder.input({.name = "x"});
  detail::NamedValues arguments;
  detail::Values operands;
  for (std::size_t i = 1; i < words.size(); ++i) {
    const auto name = words[i].substr(0, words[i].find('='));
    const bool is_written = op && op->schema().is_mutable() && name == "self";
    operands.push_back(parse_value(builder, words[i].substr(words[i].find('=') + 1), is_written));
    arguments[name] = operands.back();
  }
  auto result = op ? builder.aten(words[0], arguments, 1)[0] : builder.builtin(words[0], operands);
  if (op && !op->schema().returns().empty() && op->schema().returns()[0].type()->kind() == c10::TypeKind::ListType) {
    result = builder.builtin("getitem", {result, builder.constant(0)});
  }
  const auto output = detail::Program(std::move(builder).finish(result, {})).forward({at::ones({1})});
  const auto copy = output.clone(at::MemoryFormat::Contiguous);  // reads all of a view
  if (copy.requires_grad()) {
    copy.backward(at::ones_like(copy));
  }
}

}  // namespace laplace::fuzz
