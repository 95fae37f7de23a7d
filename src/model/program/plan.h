#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "model/ops/builtins.h"
#include "model/program/aten_call.h"
#include "model/program/graph.h"

namespace laplace::detail {

/// A graph made ready to run: checked, with its ops looked up and each value's last use known.
class Plan {
 public:
  static constexpr std::int64_t most_turns = 1'000'000;  ///< Of all loops together, in one forward pass.

  /// The graph must outlive the plan. Throws invalid_file.
  explicit Plan(const Graph& graph);

  /// Safe from many threads. An undefined input is None.
  [[nodiscard]] at::Tensor run(const Tensors& inputs) const;

 private:
  struct Step;
  struct Steps {
    const GraphBlock* block;
    std::vector<Step> steps;
    Values returned;  // the block's own values that live to its end
  };
  struct Step {
    const GraphNode* node;
    std::optional<AtenCall> aten{};
    const Builtin* builtin = nullptr;
    std::vector<Steps> blocks{};
    Values freed{};
  };
  class Compiler;
  class Pass;

  const Graph* graph_;
  Steps body_;
};

}  // namespace laplace::detail
