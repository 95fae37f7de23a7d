#pragma once

#include <torch/csrc/jit/api/module.h>

#include <optional>
#include <string>
#include <vector>

#include "model/building/graph_builder.h"

/// The parts of the TorchScript importer.
namespace laplace::detail::script {

namespace jit = torch::jit;

/// The way from forward's result to one tensor: positions in tuples and lists, and keys of dictionaries.
using OutputPath = std::vector<c10::IValue>;
OutputPath output_path(const jit::Value& returned, const std::string& output);

struct Translation {
  Graph graph;
  OutputPath output;
  std::vector<std::optional<c10::IValue>> defaults;  ///< For each argument of forward; empty for the graph's inputs.
};

/// The graph holds the module's own parameters and buffers.
Translation translate(const jit::Module& module, jit::Graph& forward, const std::string& output);

/// What torch.jit.trace keeps of its examples: a dictionary from each method's name to a list of them, or None.
using TracedInputs = c10::IValue;

TracedInputs read_traced_inputs(const std::filesystem::path& path);

/// Sets InputSpec::is_traced and traced_shape. A module that kept no examples is judged by its `forward`.
void mark_traced_inputs(Graph& graph, const jit::Module& module, const jit::Graph& forward, const TracedInputs& traced);

/// Any node without blocks or objects.
Values translate_op(GraphBuilder& builder, const jit::Node& node, const Values& inputs);

/// A program names no device. Every device is the host to it, and the names of devices are neutral words.
std::string without_devices(std::string words);

}  // namespace laplace::detail::script
