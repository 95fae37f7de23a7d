#include "model/program/plan.h"

#include <c10/core/InferenceMode.h>

#include <utility>

#include "core/text.h"

namespace laplace::detail {

class Plan::Compiler {
 public:
  explicit Compiler(const Graph& graph) : graph_(graph), lives_(graph.value_count) {
    for (const auto& constant : graph.constants) {
      define(constant.first, everywhere);
    }
    for (const auto& tensor : graph.tensors) {
      define(tensor.id, everywhere);
    }
  }

  Steps compile(const GraphBlock& block) {
    require(std::ssize(positions_) <= deepest_block, "blocks nested too deeply");
    const auto depth = static_cast<int>(positions_.size());
    positions_.push_back(0);
    Steps result{&block, {}, {}};
    auto own = block.inputs;
    for (const auto value : block.inputs) {
      define(value, depth);
    }
    for (const auto& node : block.nodes) {
      use(node.inputs);
      result.steps.push_back(compile(node));
      for (const auto value : node.outputs) {
        define(value, depth);
        own.push_back(value);
      }
      ++positions_.back();
    }
    use(block.outputs);
    for (const auto value : own) {
      const auto last = lives_[value].last_use;
      (last < result.steps.size() ? result.steps[last].freed : result.returned).push_back(value);
      lives_[value].depth = ended;
    }
    positions_.pop_back();
    return result;
  }

  static void require(bool valid, std::string_view fault) {
    if (!valid) {
      fail(ErrorCode::invalid_file, "its network is not a valid program: it has {}", fault);
    }
  }

 private:
  static constexpr int everywhere = -1;
  static constexpr int unborn = -2;
  static constexpr int ended = -3;

  struct Life {
    int depth = unborn;
    std::size_t last_use = 0;  // a position in the block that defines the value, also for a use in a block within
  };

  void define(ValueId value, int depth) {
    require(value < lives_.size() && lives_[value].depth == unborn, "a value that is set twice");
    lives_[value] = {depth, depth == everywhere ? 0 : positions_.back()};
  }

  void use(const Values& values) {
    for (const auto value : values) {
      require(value < lives_.size() && lives_[value].depth >= everywhere, "a value that is used where it is not set");
      if (auto& life = lives_[value]; life.depth != everywhere) {
        life.last_use = positions_[static_cast<std::size_t>(life.depth)];
      }
    }
  }

  static bool is_well_formed(const GraphNode& node, const Builtin* builtin) {
    const auto inputs = node.inputs.size();
    const auto outputs = node.outputs.size();
    const auto maps = [&](std::size_t block, std::size_t from, std::size_t to) {
      return node.blocks[block].inputs.size() == from && node.blocks[block].outputs.size() == to;
    };
    if (node.op == "if") {
      return inputs == 1 && node.blocks.size() == 2 && maps(0, 0, outputs) && maps(1, 0, outputs);
    }
    if (node.op == "loop") {
      return inputs == outputs + 2 && node.blocks.size() == 1 && maps(0, outputs + 1, outputs + 1);
    }
    if (node.is_aten()) {
      return node.blocks.empty() && node.names.size() == inputs;
    }
    return builtin != nullptr && node.blocks.empty() && outputs == 1 && inputs >= builtin->least_operands &&
           inputs <= builtin->most_operands;
  }

  Step compile(const GraphNode& node) {
    Step step{.node = &node, .builtin = find_builtin(node.op)};
    if (!is_well_formed(node, step.builtin)) {
      require(false,
              text("an unknown or malformed op '{}'. If a later version wrote the file, upgrade laplace", node.op));
    }
    if (node.is_aten()) {
      try {
        step.aten.emplace(node, graph_);
      } catch (const c10::Error& error) {
        require(false, text("a wrong argument of {} ({})", node.op, reason(error)));
      }
    }
    for (const auto& block : node.blocks) {
      step.blocks.push_back(compile(block));
    }
    return step;
  }

  const Graph& graph_;
  std::vector<Life> lives_;
  std::vector<std::size_t> positions_;  // of the current node in each open block
};

Plan::Plan(const Graph& graph) : graph_(&graph), body_{} {
  const c10::InferenceMode usable_by_autograd(false);
  Compiler::require(graph.body.inputs.size() == graph.inputs.size() && !graph.inputs.empty(), "no inputs");
  Compiler::require(graph.body.outputs.size() == 1, "no single output");
  body_ = Compiler(graph).compile(graph.body);
}

}  // namespace laplace::detail
