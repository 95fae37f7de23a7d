#include <algorithm>
#include <set>
#include <unordered_map>

#include "core/tensor_memory.h"
#include "core/text.h"
#include "model/import/torchscript/script.h"
#include "model/ops/op_schema.h"

namespace laplace::detail::script {
namespace {

class ScriptTranslator {
 public:
  Translation translate(const jit::Module& module, jit::Graph& forward, const std::string& output) && {
    add_named(module.named_parameters(), TensorRole::parameter);
    add_named(module.named_buffers(), TensorRole::buffer);
    note_attributes_read(*forward.block());
    objects_.emplace(forward.inputs()[0], module._ivalue());
    Translation result;
    Values inputs{builder_.constant(true)};
    for (const auto& argument :
         c10::ArrayRef(module.get_method("forward").function().getSchema().arguments()).slice(1)) {
      inputs.push_back(add_argument(argument, result.defaults.emplace_back()));
    }
    if (std::ranges::all_of(result.defaults, [](const auto& fixed) { return fixed.has_value(); })) {
      fail(ErrorCode::unsupported_network, "the network's forward takes no tensor");
    }
    auto value = translate_block(*forward.block(), inputs).at(0);

    const auto* returned = forward.outputs()[0];
    result.output = output_path(*returned, output);
    for (const auto& step : result.output) {
      value =
          step.isInt() ? builder_.builtin("getitem", {value, builder_.constant(step)}) : entry(value, returned, step);
    }
    result.graph = std::move(builder_).finish(value, {}, GraphBuilder::InBranches::stop_when_reached);
    return result;
  }

 private:
  // Taken straight from a dictionary that is only built to be returned, so that its other entries are dead code.
  ValueId entry(ValueId dictionary, const jit::Value* returned, const c10::IValue& key) {
    const auto made_from = returned->node()->inputs();
    if (values_.at(returned) == dictionary && returned->node()->kind() == c10::prim::DictConstruct &&
        returned->uses().size() == 1) {
      for (auto i = made_from.size(); i >= 2; i -= 2) {
        if (jit::toIValue(made_from[i - 2]) == key) {
          return values_.at(made_from[i - 1]);
        }
      }
    }
    return builder_.builtin("get_entry", {dictionary, stored(key)});
  }

  template <typename NamedTensors>
  void add_named(const NamedTensors& named, TensorRole role) {
    std::vector<Parameter> tensors;
    for (const auto& item : named) {
      const auto is_tied = [&](const Parameter& other) { return is_same_memory(other.value, item.value); };
      if (const auto first = std::ranges::find_if(tensors, is_tied); first != tensors.end()) {
        first->aliases.push_back(item.name);
      } else {
        tensors.push_back({item.name, item.value, item.value.requires_grad()});
      }
    }
    for (const auto& tensor : tensors) {
      tensors_.emplace_back(tensor.value, builder_.tensor(role, tensor));
    }
  }

  void note_attributes_read(const jit::Block& block) {
    for (const auto* node : block.nodes()) {
      if (node->kind() == c10::prim::GetAttr) {
        attributes_read_.insert(node->s(c10::attr::name));
      }
      std::ranges::for_each(node->blocks(), [&](const auto* inner) { note_attributes_read(*inner); });
    }
  }

  ValueId add_argument(const c10::Argument& argument, std::optional<c10::IValue>& fixed) {
    const auto& fallback = argument.default_value();
    if (plain_type(argument).kind() == c10::TypeKind::TensorType && (!fallback || fallback->isNone())) {
      return builder_.input({.name = argument.name(), .optional = fallback.has_value()});
    }
    if (!fallback) {
      fail(ErrorCode::unsupported_network,
           "forward's argument '{}' is a {}. Wrap the network in a module that takes only tensors", argument.name(),
           argument.type()->annotation_str());
    }
    fixed = fallback;
    return stored(*fallback);
  }

  // An attribute, a constant or a default.
  ValueId stored(const c10::IValue& value, bool may_be_named = true) {
    if (value.isTensor()) {
      const auto& tensor = value.toTensor();
      if (!tensor.defined()) {
        return builder_.constant({});
      }
      // A buffer or a constant may lie on a parameter's memory, and is not that parameter.
      const auto is_tied = [&](const auto& other) {
        return may_be_named && is_same_memory(other.first, tensor) &&
               other.first.requires_grad() == tensor.requires_grad();
      };
      auto known = std::ranges::find_if(tensors_, [&](const auto& other) { return other.first.is_same(tensor); });
      known = known != tensors_.end() ? known : std::ranges::find_if(tensors_, is_tied);
      return known != tensors_.end()
                 ? known->second
                 : tensors_.emplace_back(tensor, builder_.tensor(TensorRole::constant, {"", tensor.detach()})).second;
    }
    if (value.isList() || value.isTuple()) {
      Values items;
      for (const auto& item : value.isList() ? value.toListRef() : value.toTupleRef().elements().asArrayRef()) {
        items.push_back(stored(item, may_be_named));
      }
      return builder_.tuple(items);
    }
    if (value.isGenericDict()) {
      Values items;
      for (const auto& entry : value.toGenericDict()) {
        items.insert(items.end(), {stored(entry.key()), stored(entry.value(), may_be_named)});
      }
      return builder_.tuple(items);
    }
    if (value.isEnum()) {
      return stored(value.toEnumHolder()->value());
    }
    if (value.isDevice()) {
      return builder_.constant(without_devices("cpu"));
    }
    if (value.isString() && is_about_devices(value.toStringRef())) {
      return builder_.constant(without_devices(value.toStringRef()));
    }
    return value.isObject() ? builder_.constant(true) : builder_.constant(value);  // all one asks is whether it is None
  }

  Values translate_block(const jit::Block& block, const Values& inputs) {
    bind(block.inputs(), inputs);
    for (const auto* node : block.nodes()) {
      bind(node->outputs(), translate_node(*node));
    }
    return values_of(block.outputs());
  }

  Values translate_node(const jit::Node& node) {
    auto inputs = values_of(node.inputs());
    const auto body = [&](std::size_t i) {
      return [&, i](const Values& own) { return translate_block(*node.blocks()[i], own); };
    };
    const auto object = inputs.empty() ? objects_.end() : objects_.find(node.input(0));
    switch (node.kind()) {
      case c10::prim::If:
        return builder_.branch(inputs.at(0), body(0), body(1));
      case c10::prim::Loop:
        return builder_.loop(inputs, body(0));
      case c10::prim::Constant: {
        const auto value = jit::toIValue(node.outputs()[0]).value_or(c10::IValue());
        return {value.isList() ? builder_.builtin("copy", {stored(value, false)}) : stored(value, false)};
      }
      case c10::prim::unchecked_cast:
        if (object != objects_.end()) {
          objects_.emplace(node.outputs()[0], object->second);
        }
        return inputs;
      case c10::prim::GetAttr:
        if (object != objects_.end()) {
          const auto value = object->second->getAttr(node.s(c10::attr::name));
          if (value.isObject()) {
            objects_.emplace(node.outputs()[0], value.toObject());
          }
          return {stored(value)};
        }
        break;
      case c10::prim::SetAttr:
        if (!attributes_read_.contains(node.s(c10::attr::name)) || is_no_grad(node.input(0))) {
          return {};
        }
        return builder_.unsupported("prim::SetAttr", text("keeps state in '{}'", node.s(c10::attr::name)), {}, 0, true);
      case c10::prim::Enter:
      case c10::prim::Exit:
        if (!is_no_grad(node.input(0))) {
          return builder_.unsupported("with", "uses a context other than no_grad", {}, node.outputs().size(), true);
        }
        no_grad_depth_ += node.kind() == c10::prim::Enter ? 1 : -1;
        builder_.set_no_grad(no_grad_depth_ > 0);
        return {builder_.constant({})};
      case c10::aten::detach_:  // later uses of its operand are detached too
        return {values_[node.input(0)] = builder_.op("detach", {{"self", inputs.at(0)}})};
      case c10::aten::Int:  // a trace passes each size through a tensor
        if (const auto* source = node.input(0)->node();
            source->kind() == c10::prim::NumToTensor && std::ranges::none_of(node.input(0)->uses(), is_write)) {
          return {builder_.builtin("int", {values_.at(source->input(0))})};
        }
        break;
      default:
        break;
    }
    return translate_op(builder_, node, inputs);
  }

  // A device's name or a message, and not an equation for einsum.
  static bool is_about_devices(std::string_view words) {
    return words == "cpu" || words.starts_with("cuda") || words.find("device") != std::string_view::npos;
  }

  static bool is_write(const jit::Use& use) {
    return use.user->maybeSchema() != nullptr && use.user->schema().is_mutable();
  }

  static bool is_no_grad(const jit::Value* context) { return context->type()->annotation_str().ends_with(".no_grad"); }

  void bind(c10::ArrayRef<const jit::Value*> names, const Values& values) {
    for (std::size_t i = 0; i < names.size(); ++i) {
      values_[names[i]] = values.at(i);
    }
  }

  [[nodiscard]] Values values_of(c10::ArrayRef<const jit::Value*> names) const {
    Values result;
    std::ranges::transform(names, std::back_inserter(result), [&](const auto* name) { return values_.at(name); });
    return result;
  }

  GraphBuilder builder_;
  std::unordered_map<const jit::Value*, ValueId> values_;
  std::unordered_map<const jit::Value*, c10::intrusive_ptr<c10::ivalue::Object>> objects_;
  std::vector<std::pair<at::Tensor, ValueId>> tensors_;
  std::set<std::string> attributes_read_;
  int no_grad_depth_ = 0;
};

}  // namespace

Translation translate(const jit::Module& module, jit::Graph& forward, const std::string& output) {
  return ScriptTranslator().translate(module, forward, output);
}

}  // namespace laplace::detail::script
