#pragma once

#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/core/stack.h>

#include <cstddef>
#include <vector>

#include "model/ops/op_check.h"
#include "model/program/graph.h"

namespace laplace::detail {

/// An ATen node, bound to this LibTorch's schema for its op.
class AtenCall {
 public:
  /// Throws invalid_file unless the op is storable and the node fits its schema.
  AtenCall(const GraphNode& node, const Graph& graph);

  /// Leaves the op's results on the empty `stack`.
  void run(const std::vector<c10::IValue>& values, at::Device device, torch::jit::Stack& stack) const;

  /// The values that the op overwrites.
  [[nodiscard]] const Values& written() const { return written_; }

 private:
  struct Varying {
    std::size_t position;
    ValueId value;
    bool on_host;
  };

  c10::OperatorHandle op_;
  OpCheck check_;
  torch::jit::Stack fixed_;  // every argument, with None for those below
  std::vector<Varying> varying_;
  std::vector<std::size_t> devices_;
  Values written_;
};

}  // namespace laplace::detail
