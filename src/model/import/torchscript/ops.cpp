#include <algorithm>
#include <array>

#include "core/text.h"
#include "model/import/torchscript/script.h"
#include "model/ops/builtins.h"
#include "model/ops/op_schema.h"

namespace laplace::detail::script {
namespace {

using torch::jit::Node;

bool is_tensor(const torch::jit::Value* value) {
  return value->type()->kind() == c10::TypeKind::TensorType;
}

// TorchScript's ops on numbers and sequences whose builtin has another name.
constexpr auto builtin_names = std::to_array<std::pair<std::string_view, std::string_view>>({
    {"Int", "int"},
    {"IntImplicit", "int"},
    {"Float", "float"},
    {"FloatImplicit", "float"},
    {"Bool", "bool"},
    {"ScalarImplicit", "number"},
    {"__not__", "not"},
    {"__and__", "and"},
    {"__or__", "or"},
    {"__xor__", "xor"},
    {"remainder", "mod"},
    {"__range_length", "range_length"},
    {"shape", "sizes"},
    {"list", "copy"},
    {"__getitem__", "getitem"},
    {"select", "getitem"},
    {"TupleIndex", "getitem"},
    {"_set_item", "setitem"},
    {"__contains__", "contains"},
    {"add_", "extend"},
    {"TupleConstruct", "tuple"},
    {"DictConstruct", "list"},
});

// A list that nothing can change may be a constant.
bool is_only_read(const torch::jit::Value* list) {
  return std::ranges::all_of(list->uses(), [](const auto& use) {
    const auto* op = use.user->maybeOperator();
    return (op != nullptr && op->isC10Op()) ||
           is_one_of(use.user->kind().toUnqualString(), "__contains__ __getitem__ eq format len ne ListUnpack");
  });
}

class OpTranslator {
 public:
  OpTranslator(GraphBuilder& builder, const Node& node, const Values& inputs)
      : builder_(builder), node_(node), inputs_(inputs), name_(node.kind().toUnqualString()) {}

  Values translate() {
    if (is_one_of(name_, "ListUnpack TupleUnpack")) {
      return builder_.unpack(inputs_.at(0), node_.outputs().size());
    }
    if (name_ == "RaiseException") {
      builder_.require(builder_.constant(false), exception_message());
      return {};
    }
    for (const auto rule :
         {&OpTranslator::placement, &OpTranslator::conversion, &OpTranslator::structure, &OpTranslator::dictionary}) {
      if (const auto result = (this->*rule)()) {
        return {*result};
      }
    }
    if (const auto op = aten_op(); !op.empty()) {
      NamedValues arguments;
      const auto& declared = find_op(op).value().schema().arguments();
      for (std::size_t i = 0; i < std::min(inputs_.size(), declared.size()); ++i) {
        arguments.emplace(declared[i].name(), inputs_[i]);
      }
      return builder_.aten(op, std::move(arguments), node_.outputs().size());
    }
    if (const auto builtin = builtin_name(); find_builtin(builtin) != nullptr && node_.outputs().size() <= 1) {
      return {builder_.builtin(builtin, inputs_)};
    }
    const auto* schema = node_.maybeSchema();
    return builder_.unsupported(node_.kind().toQualString(), "cannot be stored. Export the network with torch.export",
                                inputs_, node_.outputs().size(),
                                node_.outputs().empty() || (schema != nullptr && schema->is_mutable()));
  }

 private:
  [[nodiscard]] c10::TypeKind input_kind(std::size_t i) const {
    return i < inputs_.size() ? node_.inputs()[i]->type()->kind() : c10::TypeKind::NoneType;
  }
  [[nodiscard]] bool is_on_tensor() const { return input_kind(0) == c10::TypeKind::TensorType; }
  [[nodiscard]] std::string overload() const {
    return node_.maybeSchema() != nullptr ? node_.schema().overload_name() : "";
  }

  ValueId converted(ValueId tensor, ValueId dtype, ValueId copy) {
    return builder_.op("to.dtype_layout", {{"self", tensor}, {"dtype", dtype}, {"copy", copy}});
  }

  [[nodiscard]] std::string exception_message() const {
    const auto* source = node_.input(0)->node();
    while (is_one_of(source->kind().toUnqualString(), "add format") && !source->inputs().empty()) {
      source = source->input(0)->node();
    }
    const auto message = source->outputs().size() == 1 ? torch::jit::toIValue(source->output()) : std::nullopt;
    return message && message->isString() ? without_devices(message->toStringRef()) : "one of its checks failed";
  }

  // Questions about where and how a tensor is kept.
  std::optional<ValueId> placement() {
    if (is_one_of(name_, "is_cuda is_mkldnn is_meta is_mps is_nested is_quantized is_sparse is_xpu")) {
      return builder_.constant(false);
    }
    if (name_ == "is_cpu") {
      return builder_.constant(true);
    }
    if (name_ == "device" || (name_ == "type" && input_kind(0) == c10::TypeKind::DeviceObjType)) {
      return builder_.constant(without_devices("cpu"));
    }
    if (name_ == "layout") {
      return builder_.constant(at::kStrided);
    }
    if (is_one_of(name_, "cpu cuda EnumValue unchecked_cast unchecked_unwrap_optional _unwrap_optional")) {
      return inputs_.at(0);
    }
    return {};
  }

  // Between tensors and numbers.
  std::optional<ValueId> conversion() {
    const auto no = builder_.constant(false);
    if (name_ == "NumToTensor") {
      return converted(builder_.builtin("tensor", inputs_), builder_.constant({}), no);
    }
    if (is_one_of(name_, "tensor as_tensor")) {
      const auto data = is_on_tensor() ? inputs_[0] : builder_.builtin("tensor", {inputs_.at(0)});
      auto type = node_.input(0)->type();
      while (type->kind() == c10::TypeKind::ListType) {
        type = type->containedType(0);
      }
      const auto usual =
          type->kind() == c10::TypeKind::FloatType ? builder_.constant(at::kFloat) : builder_.constant({});
      const auto dtype = builder_.branch(
          builder_.builtin("is_none", {inputs_.at(1)}), [&](const Values&) { return Values{usual}; },
          [&](const Values&) { return Values{inputs_[1]}; });
      return converted(data, dtype[0], no);
    }
    if (name_ == "to" && overload().starts_with("prim_")) {
      const auto dtype = node_.schema().argumentIndexWithName("dtype");
      return converted(inputs_.at(0), dtype ? inputs_.at(static_cast<std::size_t>(*dtype)) : builder_.constant({}),
                       inputs_.back());
    }
    if (is_on_tensor() && name_ == "data") {
      return builder_.op("detach", {{"self", inputs_[0]}});
    }
    if (is_on_tensor() && is_one_of(name_, "size dim numel is_floating_point is_complex tolist")) {
      const bool takes_axis = name_ == "size" && inputs_.size() == 2;
      return takes_axis ? builder_.builtin("size", inputs_)
                        : builder_.builtin(name_ == "size" ? "sizes" : name_, {inputs_[0]});
    }
    return {};
  }

  std::optional<ValueId> structure() {
    if (name_ == "ListConstruct") {
      return builder_.builtin(is_only_read(node_.outputs()[0]) ? "tuple" : "list", inputs_);
    }
    if (name_ == "isinstance") {
      return instance_test();
    }
    if (name_ == "Uninitialized") {
      return builder_.constant({});
    }
    if (name_ == "dict" && inputs_.empty()) {
      return builder_.builtin("list", {});
    }
    if (name_ == "__derive_index") {
      return builder_.builtin("add", {inputs_.at(1), builder_.builtin("mul", {inputs_.at(0), inputs_.at(2)})});
    }
    if (name_ == "__is__" || name_ == "__isnot__") {
      return name_ == "__is__" ? identity() : builder_.builtin("not", {identity()});
    }
    if (name_ == "mul" && input_kind(1) == c10::TypeKind::ListType) {
      return builder_.builtin("repeat", {inputs_[1], inputs_[0]});
    }
    return {};
  }

  // A dictionary is a list of keys and values in turn.
  std::optional<ValueId> dictionary() {
    if (input_kind(0) != c10::TypeKind::DictType) {
      return {};
    }
    const auto two = builder_.constant(2);
    if (name_ == "len") {
      return builder_.builtin("floordiv", {builder_.builtin("len", inputs_), two});
    }
    if (name_ == "keys" || name_ == "values") {
      return builder_.builtin("slice",
                              {inputs_[0], builder_.constant(name_ == "keys" ? 0 : 1), builder_.constant({}), two});
    }
    if (is_one_of(name_, "__getitem__ __contains__ _set_item")) {
      const auto* other = name_ == "_set_item" ? "set_entry" : "has_entry";
      return builder_.builtin(name_ == "__getitem__" ? "get_entry" : other, inputs_);
    }
    return {};
  }

  // Inlining has made most types exact.
  std::optional<ValueId> instance_test() {
    const auto is_listed = [&](const c10::TypePtr& type) {
      return std::ranges::any_of(node_.tys(c10::attr::types),
                                 [&](const auto& listed) { return type->isSubtypeOf(*listed); });
    };
    const auto& type = node_.input(0)->type();
    if (is_listed(type) || (!type->isUnionType() && type->kind() != c10::TypeKind::AnyType)) {
      return builder_.constant(is_listed(type));
    }
    if (type->kind() != c10::TypeKind::OptionalType) {
      return {};
    }
    const auto is_none = builder_.builtin("is_none", inputs_);
    return builder_.builtin("choose", {is_none, builder_.constant(is_listed(c10::NoneType::get())),
                                       builder_.constant(is_listed(type->containedType(0)))});
  }

  ValueId identity() {
    for (const std::size_t side : {0, 1}) {
      if (const auto* value = builder_.known(inputs_.at(side)); value != nullptr && value->isNone()) {
        return builder_.builtin("is_none", {inputs_.at(1 - side)});
      }
    }
    return inputs_[0] == inputs_[1] ? builder_.constant(true) : builder_.builtin("is_same", inputs_);
  }

  // The dispatcher's name for this op; empty if it is TorchScript's own.
  [[nodiscard]] std::string aten_op() const {
    const auto* op = node_.maybeOperator();
    if (op == nullptr) {
      return {};
    }
    if (op->isC10Op()) {
      return full_name(op->schema());
    }
    if (overload().ends_with("hacked_twin")) {
      return name_.ends_with("index") ? text("aten::{}.Tensor", name_) : "aten::" + name_;
    }
    if (is_on_tensor() && is_one_of(name_, "split copy_")) {
      return name_ == "split" ? "aten::split_with_sizes" : "aten::copy_";
    }
    return {};
  }

  [[nodiscard]] std::string builtin_name() const {
    const auto kind = input_kind(0);
    if (kind == c10::TypeKind::DictType && !name_.ends_with("Construct")) {
      return {};
    }
    if ((kind == c10::TypeKind::ListType || kind == c10::TypeKind::StringType) && is_one_of(name_, "add mul")) {
      return name_ == "add" ? "concat" : "repeat";
    }
    const auto* found = std::ranges::find(builtin_names, name_, &decltype(builtin_names)::value_type::first);
    if (found != builtin_names.end()) {
      return std::string(found->second);
    }
    const bool has_tensors = std::ranges::any_of(node_.inputs(), is_tensor);
    return !has_tensors || is_one_of(name_, "append dtype format insert len") ? name_ : "";
  }

  GraphBuilder& builder_;
  const Node& node_;
  const Values& inputs_;
  std::string name_;
};

}  // namespace

Values translate_op(GraphBuilder& builder, const torch::jit::Node& node, const Values& inputs) {
  return OpTranslator(builder, node, inputs).translate();
}

std::string without_devices(std::string words) {
  for (const auto& [device, neutral] :
       {std::pair<std::string_view, std::string_view>{"cpu", "host"}, {"cuda", "accelerator"}}) {
    for (auto place = words.find(device); place != std::string::npos; place = words.find(device, place)) {
      words.replace(place, device.size(), neutral);
    }
  }
  return words;
}

}  // namespace laplace::detail::script
