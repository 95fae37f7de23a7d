#include <algorithm>
#include <charconv>

#include "core/text.h"
#include "model/import/output_choice.h"
#include "model/import/torchscript/script.h"

namespace laplace::detail::script {
namespace {

struct OutputLeaves {
  std::vector<OutputChoice> choices;
  std::vector<OutputPath> paths;
};

// The keys that a dictionary is made with or given, where they are constants.
std::vector<c10::IValue> constant_keys(const jit::Value* dictionary) {
  std::vector<const jit::Value*> keys;
  const auto made_from = dictionary->node()->inputs();
  for (std::size_t i = 0; dictionary->node()->kind() == c10::prim::DictConstruct && i < made_from.size(); i += 2) {
    keys.push_back(made_from[i]);
  }
  for (const auto& use : dictionary->uses()) {
    if (use.user->kind() == c10::aten::_set_item && use.offset == 0) {
      keys.push_back(use.user->input(1));
    }
  }
  std::vector<c10::IValue> result;
  for (const auto* key : keys) {
    if (const auto fixed = jit::toIValue(key); fixed && fixed->isString() && std::ranges::count(result, *fixed) == 0) {
      result.push_back(*fixed);
    }
  }
  return result;
}

// `value` is null where only the type is known. How long a list is, or which keys a dictionary has, may only show when
// the network runs; then the `wanted` name is taken on trust.
void list_outputs(const c10::TypePtr& type, const jit::Value* value, const OutputChoice& choice, const OutputPath& path,
                  const std::string& wanted, OutputLeaves& leaves) {
  const auto descend = [&](std::size_t index, const std::string& key, const c10::IValue& step, const auto& item_type) {
    const bool is_built = value != nullptr && value->node()->kind() == c10::prim::TupleConstruct;
    auto longer = path;
    longer.push_back(step);
    list_outputs(item_type, is_built ? value->node()->input(index) : nullptr, choice.child(index, key), longer, wanted,
                 leaves);
  };
  const auto prefix = choice.name.empty() ? "" : choice.name + ".";
  const auto rest = wanted.starts_with(prefix) ? wanted.substr(prefix.size()) : "";
  if (type->kind() == c10::TypeKind::TensorType) {
    leaves.choices.push_back(choice);
    leaves.paths.push_back(path);
  } else if (const auto optional = type->cast<c10::OptionalType>()) {
    list_outputs(optional->getElementType(), nullptr, choice, path, wanted, leaves);
  } else if (const auto tuple = type->cast<c10::TupleType>()) {
    for (std::size_t i = 0; i < tuple->elements().size(); ++i) {
      descend(i, tuple->schema() ? tuple->schema()->arguments()[i].name() : "", static_cast<std::int64_t>(i),
              tuple->elements()[i]);
    }
  } else if (const auto list = type->cast<c10::ListType>()) {
    const bool is_built =
        value != nullptr && value->node()->kind() == c10::prim::ListConstruct && value->uses().size() == 1;
    std::uint16_t asked = 1;
    std::from_chars(rest.data(), rest.data() + rest.size(), asked);
    for (std::size_t i = 0; i < (is_built ? value->node()->inputs().size() : asked + std::size_t{1}); ++i) {
      descend(i, "", static_cast<std::int64_t>(i), list->getElementType());
    }
  } else if (const auto dictionary = type->cast<c10::DictType>()) {
    auto keys = value != nullptr ? constant_keys(value) : std::vector<c10::IValue>();
    if (keys.empty()) {
      keys = {rest.substr(0, rest.find('.'))};
      if (rest.empty()) {
        fail(ErrorCode::unsupported_network,
             "the network returns a dictionary. Choose a key with --output or `output`");
      }
    }
    for (std::size_t i = 0; i < keys.size(); ++i) {
      descend(i, keys[i].toStringRef(), keys[i], dictionary->getValueType());
    }
  }
}

}  // namespace

OutputPath output_path(const jit::Value& returned, const std::string& output) {
  OutputLeaves leaves;
  list_outputs(returned.type(), &returned, {}, {}, output, leaves);
  return leaves.paths[pick_output(leaves.choices, output)];
}

}  // namespace laplace::detail::script
