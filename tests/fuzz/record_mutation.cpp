#include "fuzz/record_mutation.h"

#include <ATen/ops/ones.h>
#include <laplace/error.h>

#include <variant>

#include "model/ops/builtins.h"
#include "model/ops/op_table.h"
#include "model/program/graph.h"
#include "serialization/manifest.h"

namespace laplace::fuzz {
namespace {

using detail::Record;

/// Drops an item, repeats one, or changes one.
template <typename Item, typename Change>
void change_list(std::vector<Item>& items, Dice& dice, const Change& changed) {
  const auto place = items.begin() + static_cast<std::ptrdiff_t>(dice.below(items.size()));
  if (items.empty()) {
    items.push_back(changed(Item{}));
  } else if (dice.one_in(10)) {
    items.erase(place);
  } else if (dice.one_in(10)) {
    items.insert(place, Item(*place));
  } else {
    *place = changed(*place);
  }
}

std::int64_t changed_integer(std::int64_t old, Dice& dice) {
  return dice.one_in(2) ? dice.integer() : old ^ static_cast<std::int64_t>(1 + dice.below(3));
}

at::Tensor changed_values(const at::Tensor& old, Dice& dice) {
  if (dice.one_in(4)) {
    return at::ones(old.sizes(), dice.among(detail::stored_types));
  }
  if (old.numel() > 0 && dice.one_in(2) && (old.scalar_type() == at::kLong || old.is_floating_point())) {
    const auto value = old.is_floating_point() ? at::ones({}, at::kDouble).mul(dice.real())
                                               : at::ones({}, at::kLong).mul(dice.integer());
    const auto copy = old.flatten().clone();
    copy[static_cast<std::int64_t>(dice.below(old.numel()))].copy_(value);
    return copy.view(old.sizes());
  }
  auto shape = old.numel() > 0 ? old.sizes().vec() : std::vector<std::int64_t>{0};  // beside a 0, sizes may be huge
  change_list(shape, dice, [&](std::int64_t /*size*/) { return static_cast<std::int64_t>(dice.below(9)); });
  return at::ones(shape, old.options());
}

void change_value(Record::Value& value, const Record& record, Dice& dice) {
  const auto& other = dice.among(record.values()).second;
  if (dice.one_in(value.index() == other.index() ? 6 : 60)) {
    value = other;
  } else if (auto* integers = std::get_if<Record::Integers>(&value)) {
    change_list(*integers, dice, [&](std::int64_t old) { return changed_integer(old, dice); });
  } else if (auto* reals = std::get_if<Record::Reals>(&value)) {
    change_list(*reals, dice, [&](double /*old*/) { return dice.real(); });
  } else if (auto* strings = std::get_if<Record::Strings>(&value)) {
    change_list(*strings, dice, [&](const std::string& old) { return dice.mutated(old); });
  } else {
    value = changed_values(std::get<at::Tensor>(value), dice);
  }
}

c10::IValue changed_constant(const c10::IValue& old, Dice& dice) {
  if (old.isList()) {
    auto items = old.toListRef().vec();
    change_list(items, dice, [&](const c10::IValue& item) { return changed_constant(item, dice); });
    return detail::tuple_of(items);
  }
  if (old.isBool()) {
    return !old.toBool();
  }
  return old.isDouble() ? c10::IValue(dice.real()) : dice.one_in(8) ? c10::IValue() : c10::IValue(dice.integer());
}

void change_node(detail::GraphBlock& block, std::size_t values, Dice& dice) {
  if (block.nodes.empty()) {
    return;
  }
  auto& node = block.nodes[dice.below(block.nodes.size())];
  if (!node.blocks.empty() && !dice.one_in(4)) {
    change_node(node.blocks[dice.below(node.blocks.size())], values, dice);
  } else if (dice.one_in(2)) {
    change_list(dice.one_in(8) ? block.outputs : node.inputs, dice, [&](auto /*old*/) { return dice.below(values); });
  } else if (node.is_aten()) {
    const auto overload = node.op.substr(std::min(node.op.find('.'), node.op.size()));
    node.op = "aten::" + std::string(dice.among(detail::storable_ops())) + (dice.one_in(8) ? "_" : "") + overload;
  } else {
    node.op = dice.among(dice.one_in(2) ? detail::number_builtins() : detail::sequence_builtins()).name;
  }
}

Record with_changed_network(Record record, Dice& dice) {
  auto graph = detail::read_graph(record.part("network"));
  if (!graph.constants.empty() && dice.one_in(2)) {
    auto& constant = graph.constants.at(dice.among(graph.constants).first);
    constant = changed_constant(constant, dice);
  } else {
    change_node(graph.body, graph.value_count, dice);
  }
  record.put_part("network", detail::graph_record(graph));
  return record;
}

}  // namespace

Record mutate_record(const Record& record, Dice& dice) {
  if (record.values().empty()) {
    return record;
  }
  if (record.has("network/code") && dice.one_in(4)) {
    return with_changed_network(record, dice);
  }
  const auto& chosen =
      record.has("network/code") && dice.one_in(10) ? "network/code" : dice.among(record.values()).first;
  Record result;
  for (auto [key, value] : record.values()) {
    if (key == chosen) {
      if (dice.one_in(20)) {
        continue;
      }
      change_value(value, record, dice);
    }
    result.put(key, std::move(value));
  }
  return result;
}

}  // namespace laplace::fuzz
