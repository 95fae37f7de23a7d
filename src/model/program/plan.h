#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "model/ops/builtins.h"
#include "model/program/aten_call.h"
#include "model/program/graph.h"

namespace laplace::detail {

/// The interpreter of a Graph, which runs a Program's forward pass. Its constructor validates the graph, looks up the
/// ops, and finds each value's last use so that its memory can be freed there.
class Plan {
 public:
  /// Limit on the iterations of all loops together in one forward pass, so that a file cannot loop for ever.
  static constexpr std::int64_t most_turns = 1'000'000;

  /// The graph must outlive the plan. Throws invalid_file.
  explicit Plan(const Graph& graph);

  /// The network's output for `inputs`. Undefined or missing inputs are None to the graph. Safe from many threads.
  /// Throws invalid_data if an op fails, and unsupported_network if the network overwrites its own tensors or passes
  /// most_turns.
  [[nodiscard]] at::Tensor run(const Tensors& inputs) const;

 private:
  struct Step;
  /// A GraphBlock made ready to run.
  struct Steps {
    const GraphBlock* block;
    std::vector<Step> steps;
    Values returned;  // the block's own values that live to its end
  };
  /// A GraphNode made ready to run: an ATen call, a builtin, or a branch or loop with its `blocks`.
  struct Step {
    const GraphNode* node;
    std::optional<AtenCall> aten{};
    const Builtin* builtin = nullptr;
    std::vector<Steps> blocks{};
    Values freed{};  // the values whose last use is this step
  };
  class Compiler;
  class Pass;

  const Graph* graph_;
  Steps body_;
};

}  // namespace laplace::detail
