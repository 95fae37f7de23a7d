#pragma once

#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/core/stack.h>

#include <cstddef>
#include <vector>

#include "model/ops/op_check.h"
#include "model/program/graph.h"

namespace laplace::detail {

/// One ATen node of a Graph, made ready for a Plan to run: its op is looked up in this LibTorch, its named inputs are
/// matched to the op's schema, and its constant arguments are converted once.
class AtenCall {
 public:
  /// Throws invalid_file unless the op is storable and the node fits its schema.
  AtenCall(const GraphNode& node, const Graph& graph);

  /// Calls the op, and leaves its results on `stack`. `values` holds the forward pass's values by ValueId, and `device`
  /// is given for each argument that is a device.
  void run(const std::vector<c10::IValue>& values, at::Device device, torch::jit::Stack& stack) const;

  /// The values that the op overwrites.
  [[nodiscard]] const Values& written() const { return written_; }

 private:
  /// An argument that is filled in on each call.
  struct Varying {
    std::size_t position;  ///< Index among the op's arguments.
    ValueId value;
    bool on_host;  ///< The op needs this tensor on the CPU, wherever it runs.
  };

  c10::OperatorHandle op_;
  OpCheck check_;
  torch::jit::Stack fixed_;  // every argument, with None for those in varying_ and devices_
  std::vector<Varying> varying_;
  std::vector<std::size_t> devices_;  // positions of the arguments that are devices
  Values written_;
};

}  // namespace laplace::detail
