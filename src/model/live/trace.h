#pragma once

#include <ATen/core/dispatch/Dispatcher.h>

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "model/model.h"
#include "model/program/graph.h"

namespace laplace::detail {

/// An argument or a result: a tensor, a list, or a plain value.
struct TraceOperand {
  std::optional<std::size_t> tensor{};  ///< The inputs come first, then Trace::named, then each tensor as it appears.
  std::optional<std::vector<TraceOperand>> items{};
  c10::IValue value{};
};

struct TraceStep {
  c10::OperatorHandle op;
  std::vector<TraceOperand> arguments{};
  std::vector<TraceOperand> results{};
  bool no_grad = false;
  bool no_autocast = false;
  std::string place{};  ///< "after 'fc.weight'".
};

/// A tensor that the forward pass took from elsewhere.
struct CapturedTensor {
  std::size_t tensor;
  at::Tensor copy;
  bool is_overwritten = false;
};

/// Every op of one forward pass of a live module.
struct Trace {
  std::int64_t batch = 0;
  std::vector<InputSpec> inputs;
  std::vector<GraphTensor> named;
  std::vector<CapturedTensor> captured;
  std::vector<TraceStep> steps;
  std::size_t output = 0;
};

/// Runs the model on made-up inputs in the form of `examples`, so that no data can end up in a trace.
/// Throws unsupported_network, or whatever the model throws.
Trace trace_model(const Model& model, const Tensors& examples, std::int64_t batch);

}  // namespace laplace::detail
