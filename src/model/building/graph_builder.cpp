#include "model/building/graph_builder.h"

#include <algorithm>
#include <utility>

#include "core/text.h"
#include "model/ops/builtins.h"
#include "model/ops/op_table.h"

namespace laplace::detail {
namespace {

// Equal for equal constants, and empty for what cannot be an item of a constant.
std::string item_key(const c10::IValue& value) {
  if (value.isDouble()) {
    return text("r{:a},", value.toDouble());
  }
  if (value.isComplexDouble()) {
    return text("c{:a},{:a},", value.toComplexDouble().real(), value.toComplexDouble().imag());
  }
  if (value.isString()) {
    return text("s{}:{}", value.toStringRef().size(), value.toStringRef());
  }
  if (value.isInt() || value.isBool()) {
    return value.isInt() ? text("i{},", value.toInt()) : text("{}", value.toBool());
  }
  return value.isNone() ? "n" : "";
}

std::string constant_key(const c10::IValue& value) {
  if (!value.isList()) {
    return item_key(value);
  }
  std::string key = "(";
  for (const auto& item : value.toListRef()) {
    const auto part = item_key(item);
    if (part.empty()) {
      return {};
    }
    key += part;
  }
  return key;
}

/// Adds to `needed` the values that those in it are computed from.
void mark_ancestors(const GraphBlock& block, std::unordered_set<ValueId>& needed) {
  std::for_each(block.nodes.rbegin(), block.nodes.rend(), [&](const GraphNode& node) {
    const bool is_needed = std::ranges::any_of(node.outputs, [&](auto value) { return needed.contains(value); });
    for (const auto& inner : node.blocks) {
      needed.insert(inner.outputs.begin(), is_needed ? inner.outputs.end() : inner.outputs.begin());
      mark_ancestors(inner, needed);
    }
    if (is_needed && !is_one_of(node.op, "size sizes")) {
      needed.insert(node.inputs.begin(), node.inputs.end());
    }
  });
}

void refuse_unsupported(const Graph& graph, const GraphBlock& block, bool in_branches) {
  for (const auto& node : block.nodes) {
    if (node.op.starts_with("unsupported")) {
      throw Error(ErrorCode::unsupported_network, graph.constants.at(node.inputs[0]).toStringRef());
    }
    for (std::size_t i = 0; i < node.blocks.size() && in_branches; ++i) {
      refuse_unsupported(graph, node.blocks[i], in_branches);
    }
  }
}

}  // namespace

GraphBuilder::GraphBuilder() : open_blocks_(1) {}

Values GraphBuilder::new_values(std::size_t count) {
  Values values(count);
  std::ranges::generate(values, [&] { return graph_.value_count++; });
  return values;
}

ValueId GraphBuilder::input(InputSpec spec) {
  const auto id = graph_.value_count++;
  if (!spec.optional) {
    never_none_.insert(id);
  }
  open_blocks_.front().inputs.push_back(id);
  graph_.inputs.push_back(std::move(spec));
  return id;
}

ValueId GraphBuilder::tensor(TensorRole role, Parameter named) {
  const auto& value = named.value;
  if (value.layout() != at::kStrided || value.is_nested() ||
      !is_storable_dtype(static_cast<int>(value.scalar_type()))) {
    fail(ErrorCode::unsupported_network,
         "the network's tensor '{}' is sparse, quantised or of a rare type ({}). Use a dense floating-point network",
         named.name, value.toString());
  }
  const auto id = graph_.value_count++;
  never_none_.insert(id);
  if (role == TensorRole::parameter) {
    parameter_names_.emplace(id, named.name);
  }
  graph_.tensors.push_back({id, role, std::move(named)});
  return id;
}

ValueId GraphBuilder::constant(const c10::IValue& value) {
  const auto key = constant_key(value);
  if (key.empty()) {
    return unsupported("constant", text("has the type {}, which cannot be stored", value.tagKind()), {}, 1, false)[0];
  }
  const auto [entry, is_new] = constant_ids_.try_emplace(key, graph_.value_count);
  if (is_new) {
    graph_.constants.emplace(graph_.value_count++, value.isList() ? tuple_of(value.toListRef()) : value);
  }
  return entry->second;
}

const c10::IValue* GraphBuilder::known(ValueId value) const {
  const auto found = graph_.constants.find(value);
  return found != graph_.constants.end() ? &found->second : nullptr;
}

Values GraphBuilder::emit(GraphNode node, std::size_t results) {
  for (const auto value : node.inputs) {
    if (const auto name = parameter_names_.find(value); name != parameter_names_.end()) {
      last_parameter_ = name->second;
    }
  }
  node.outputs = new_values(results);
  node.no_grad = no_grad_ && node.is_aten();
  node.no_autocast = no_autocast_ && node.is_aten();
  if (node.op == "aten::detach") {
    detached_from_.emplace(node.outputs.at(0), node.inputs.at(0));
  }
  return open_blocks_.back().nodes.emplace_back(std::move(node)).outputs;
}

std::optional<ValueId> GraphBuilder::fold(std::string_view name, const Values& operands) {
  if (name == "is_none" && never_none_.contains(operands[0])) {
    return constant(false);
  }
  if (const auto items = operands.empty() ? tuples_.end() : tuples_.find(operands[0]); items != tuples_.end()) {
    const auto length = std::ssize(items->second);
    const auto* index = known(operands.back());
    if (name == "len") {
      return constant(static_cast<std::int64_t>(length));
    }
    if (name == "getitem" && index != nullptr && index->isInt() && index->toInt() >= -length &&
        index->toInt() < length) {
      return items->second[static_cast<std::size_t>((index->toInt() + length) % length)];
    }
  }
  std::vector<c10::IValue> values;
  for (const auto operand : operands) {
    if (known(operand) == nullptr) {
      return {};
    }
    values.push_back(*known(operand));
  }
  try {
    const auto result = find_builtin(name)->run(values);
    return is_changeable(result) || constant_key(result).empty() ? std::nullopt : std::optional(constant(result));
  } catch (const std::exception&) {
    return {};  // it fails if it is ever reached
  }
}

ValueId GraphBuilder::builtin(std::string_view name, const Values& operands) {
  const auto* found = find_builtin(name);
  if (found == nullptr || operands.size() < found->least_operands || operands.size() > found->most_operands) {
    return unsupported(name, "is not supported with these operands", operands, 1, false)[0];
  }
  if (const auto folded = fold(name, operands)) {
    return *folded;
  }
  const auto result = emit({.op = std::string(name), .inputs = operands}, 1)[0];
  if (name == "tuple") {
    tuples_.emplace(result, operands);
  }
  if (name == "tuple" || name == "list" || found->effect == Builtin::Effect::none) {
    never_none_.insert(result);
  }
  return result;
}

Values GraphBuilder::unpack(ValueId sequence, std::size_t count) {
  if (const auto items = tuples_.find(sequence); items != tuples_.end() && items->second.size() == count) {
    return items->second;
  }
  const auto checked = builtin("sized", {sequence, constant(static_cast<std::int64_t>(count))});
  Values items;
  while (items.size() < count) {
    items.push_back(builtin("getitem", {checked, constant(static_cast<std::int64_t>(items.size()))}));
  }
  return items;
}

void GraphBuilder::require(ValueId condition, const std::string& message) {
  builtin("require", {condition, constant(message)});
}

Values GraphBuilder::unsupported(std::string_view name, std::string_view why, const Values& inputs, std::size_t results,
                                 bool has_effect) {
  auto place = last_parameter_.empty() ? "before any parameter" : text("after '{:.200}'", last_parameter_);
  place = layer_.empty() ? place : text("in layer '{:.200}'", layer_);
  Values operands{constant(text("the network's op {}, {}, {}", name, place, why))};
  if (!has_effect) {
    operands.insert(operands.end(), inputs.begin(), inputs.end());
  }
  const auto result = emit({.op = has_effect ? "unsupported_effect" : "unsupported", .inputs = operands}, 1)[0];
  return Values(results, result);  // NOLINT(modernize-return-braced-init-list): braces would list the two
}

Values GraphBuilder::aten(const std::string& name, NamedValues arguments, std::size_t results) {
  Values given;
  std::ranges::transform(arguments, std::back_inserter(given), &NamedValues::value_type::second);
  const auto op = find_op(name);
  if (!op) {
    if (auto outputs = plain_form(*this, name, arguments); outputs && outputs->size() == results) {
      return *outputs;
    }
    return unsupported(name, "is not part of this LibTorch. Write that step with standard ops", given, results,
                       results == 0 || base_name(name).ends_with('_'));
  }
  const auto& schema = op->schema();
  const auto refuse = [&](std::string_view why) { return unsupported(name, why, given, results, schema.is_mutable()); };

  // With all defaults filled in for the rewrites, and left out again below for the sake of other LibTorch versions.
  for (const auto& argument : schema.arguments()) {
    if (is_placement(argument)) {
      arguments.erase(argument.name());
    } else if (argument.default_value()) {
      arguments.try_emplace(argument.name(), constant(*argument.default_value()));
    } else if (!arguments.contains(argument.name())) {
      return refuse(text("lacks the argument '{}'", argument.name()));
    }
  }
  for (const auto& argument : arguments) {
    if (!schema.argumentIndexWithName(argument.first)) {
      return refuse(text("has an argument '{}' that this version of LibTorch does not know", argument.first));
    }
  }

  auto outputs = rewrite_op(*this, name, arguments);
  if (!outputs) {
    const auto why =
        op_refusal(schema, [&](std::string_view argument) { return known(arguments.find(argument)->second); });
    if (!why.empty()) {
      return refuse(why);
    }
    GraphNode node{.op = name};
    for (const auto& argument : schema.arguments()) {
      const auto value = arguments.find(argument.name());
      const auto& fallback = argument.default_value();
      if (value != arguments.end() && !(fallback && value->second == constant(*fallback))) {
        node.names.push_back(argument.name());
        node.inputs.push_back(value->second);
      }
    }
    outputs = emit(std::move(node), schema.returns().size());
    never_none_.insert(outputs->begin(), outputs->end());
  }
  while (outputs->size() < results) {
    outputs->push_back(unsupported(name, "has an inner result that cannot be stored", {}, 1, false)[0]);
  }
  outputs->resize(results);
  return *outputs;
}

void GraphBuilder::warn(std::string words) {
  if (std::ranges::count(graph_.warnings, words) == 0) {
    graph_.warnings.push_back(std::move(words));
  }
}

const GraphTensor* GraphBuilder::stored_tensor(ValueId value) const {
  while (detached_from_.contains(value)) {
    value = detached_from_.at(value);
  }
  const auto found = std::ranges::find(graph_.tensors, value, &GraphTensor::id);
  return found == graph_.tensors.end() ? nullptr : &*found;
}

std::vector<std::string> GraphBuilder::parameters_behind(const Values& values) const {
  std::unordered_set<ValueId> needed(values.begin(), values.end());
  mark_ancestors(open_blocks_.front(), needed);
  std::vector<std::string> names;
  for (const auto& tensor : graph_.tensors) {
    if (tensor.role == TensorRole::parameter && needed.contains(tensor.id)) {
      names.push_back(tensor.named.name);
    }
  }
  return names;
}

GraphBlock GraphBuilder::block(std::size_t inputs, const Body& body) {
  if (std::ssize(open_blocks_) > deepest_block) {
    fail(ErrorCode::unsupported_network, "the network nests branches and loops more than {} deep", deepest_block);
  }
  const auto own_inputs = new_values(inputs);
  open_blocks_.emplace_back().inputs = own_inputs;
  const auto outputs = body(own_inputs);
  auto result = std::move(open_blocks_.back());
  open_blocks_.pop_back();
  result.outputs = outputs;
  return result;
}

Values GraphBuilder::branch(ValueId condition, const Body& then, const Body& otherwise) {
  if (const auto* fixed = known(condition)) {
    return (scalar_of(*fixed).toBool() ? then : otherwise)({});
  }
  GraphNode node{.op = "if", .inputs = {condition}};
  const auto first = node.blocks.emplace_back(block(0, then)).outputs;
  const auto second = node.blocks.emplace_back(block(0, otherwise)).outputs;
  if (first.size() != second.size()) {
    fail(ErrorCode::invalid_file, "the two sides of a branch give {} and {} values", first.size(), second.size());
  }
  auto outputs = emit(std::move(node), first.size());
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    if (first[i] == second[i]) {
      outputs[i] = first[i];
    } else if (never_none_.contains(first[i]) && never_none_.contains(second[i])) {
      never_none_.insert(outputs[i]);
    }
  }
  return outputs;
}

Values GraphBuilder::loop(const Values& state, const Body& body) {
  GraphNode node{.op = "loop", .inputs = state};
  node.blocks.push_back(block(state.size() - 1, body));
  return emit(std::move(node), state.size() - 2);
}

Graph GraphBuilder::finish(ValueId output, BatchLimits batch, InBranches in_branches) && {
  graph_.body = std::move(open_blocks_.front());
  graph_.body.outputs = {output};
  graph_.batch = batch;
  remove_dead_code(graph_);
  refuse_unsupported(graph_, graph_.body, in_branches == InBranches::refuse);
  return std::move(graph_);
}

}  // namespace laplace::detail
