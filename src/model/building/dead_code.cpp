#include <algorithm>
#include <numeric>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "model/ops/builtins.h"
#include "model/ops/op_schema.h"
#include "model/program/graph.h"

namespace laplace::detail {
namespace {

// A value is needed if the output depends on it. An op that overwrites a value is needed if any value that may share
// its memory is; such values form a family.
class Liveness {
 public:
  explicit Liveness(const Graph& graph)
      : graph_(graph), family_(graph.value_count), needed_(graph.value_count), family_needed_(graph.value_count) {
    std::iota(family_.begin(), family_.end(), ValueId{0});
    find_families(graph.body);
    need(graph.body.outputs);
    while (std::exchange(changed_, false)) {
      mark(graph.body);
    }
  }

  [[nodiscard]] bool is_needed(ValueId value) const { return needed_[value]; }

  void sweep(GraphBlock& block) const {
    std::vector<GraphNode> nodes;
    for (auto& node : block.nodes) {
      if (!kept_.contains(&node)) {
        continue;
      }
      for (auto i = std::ssize(node.outputs) - 1; i >= 0 && node.op == "if"; --i) {
        if (!needed_[node.outputs[static_cast<std::size_t>(i)]]) {
          for (auto* outputs : {&node.outputs, &node.blocks[0].outputs, &node.blocks[1].outputs}) {
            outputs->erase(outputs->begin() + i);
          }
        }
      }
      for (auto& inner : node.blocks) {
        sweep(inner);
      }
      nodes.push_back(std::move(node));
    }
    block.nodes = std::move(nodes);
  }

 private:
  ValueId head(ValueId value) {
    while (family_[value] != value) {
      value = family_[value] = family_[family_[value]];
    }
    return value;
  }

  void join(ValueId a, ValueId b) {
    if (!graph_.constants.contains(a) && !graph_.constants.contains(b)) {
      family_[head(a)] = head(b);
    }
  }

  void find_families(const GraphBlock& block) {
    for (const auto& node : block.nodes) {
      if (node.is_aten()) {
        join_aten(node);
      } else if (const auto* builtin = find_builtin(node.op)) {
        join_builtin(node, builtin->effect);
      } else {
        join_blocks(node);
      }
    }
  }

  void join_aten(const GraphNode& node) {
    const auto& schema = find_op(node.op).value().schema();
    const bool is_annotated = schema.hasAnyAliasInfo();
    for (const auto& argument : schema.arguments()) {
      const auto name = std::ranges::find(node.names, argument.name());
      if (name == node.names.end()) {
        continue;
      }
      const auto value = node.inputs[static_cast<std::size_t>(name - node.names.begin())];
      if (is_written(argument)) {
        written_.emplace(&node, value);
      }
      if (may_return_alias(schema) && (!is_annotated || argument.alias_info() != nullptr)) {
        std::ranges::for_each(node.outputs, [&](auto output) { join(output, value); });
      }
    }
  }

  void join_builtin(const GraphNode& node, Builtin::Effect effect) {
    if (effect == Builtin::Effect::stops) {
      stopping_.insert(&node);
    } else if (effect != Builtin::Effect::none) {
      std::ranges::for_each(node.inputs, [&](auto input) { join(input, node.outputs[0]); });
    }
    if (effect == Builtin::Effect::writes) {
      written_.emplace(&node, node.inputs[0]);
    }
  }

  void join_blocks(const GraphNode& node) {
    const bool is_loop = node.op == "loop";
    for (const auto& block : node.blocks) {
      find_families(block);
      for (std::size_t i = 0; i < node.outputs.size(); ++i) {
        join(node.outputs[i], block.outputs[is_loop ? i + 1 : i]);
        if (is_loop) {
          join(node.outputs[i], block.inputs[i + 1]);
          join(node.outputs[i], node.inputs[i + 2]);
        }
      }
    }
  }

  void need(c10::ArrayRef<ValueId> values) {
    for (const auto value : values) {
      changed_ = changed_ || !needed_[value];
      needed_[value] = true;
      family_needed_[head(value)] = true;
    }
  }

  // Returns whether any node is kept.
  bool mark(const GraphBlock& block) {
    bool any = false;
    std::for_each(block.nodes.rbegin(), block.nodes.rend(), [&](const auto& node) { any = mark(node) || any; });
    return any;
  }

  bool mark(const GraphNode& node) {
    const auto [first, last] = written_.equal_range(&node);
    bool kept = stopping_.contains(&node) ||
                std::ranges::any_of(node.outputs, [&](auto output) { return is_needed(output); }) ||
                std::any_of(first, last, [&](const auto& write) -> bool { return family_needed_[head(write.second)]; });
    for (const auto& block : node.blocks) {
      for (std::size_t i = 0; i < node.outputs.size() && node.op == "if"; ++i) {
        if (needed_[node.outputs[i]]) {
          need(block.outputs[i]);
        }
      }
      kept = mark(block) || kept;
    }
    if (kept) {
      kept_.insert(&node);
      need(node.inputs);
      if (node.op == "loop") {
        need(node.blocks[0].outputs);
      }
    }
    return kept;
  }

  const Graph& graph_;
  Values family_;
  std::vector<bool> needed_;
  std::vector<bool> family_needed_;
  std::unordered_multimap<const GraphNode*, ValueId> written_;
  std::unordered_set<const GraphNode*> stopping_;
  std::unordered_set<const GraphNode*> kept_;
  bool changed_ = false;
};

}  // namespace

void remove_dead_code(Graph& graph) {
  // The first round removes the tuple of all outputs, which made one family of them.
  for (int round = 0; round < 2; ++round) {
    const Liveness liveness(graph);
    liveness.sweep(graph.body);
    std::erase_if(graph.constants, [&](const auto& constant) { return !liveness.is_needed(constant.first); });
    std::erase_if(graph.tensors, [&](const auto& tensor) {
      return tensor.role == TensorRole::constant && !liveness.is_needed(tensor.id);
    });
  }
}

}  // namespace laplace::detail
