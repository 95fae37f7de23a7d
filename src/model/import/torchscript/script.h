#pragma once

#include <torch/csrc/jit/api/module.h>

#include <optional>
#include <string>
#include <vector>

#include "model/building/graph_builder.h"

/// The parts of the TorchScript importer, which translates a module's `forward` into a Graph. Its entry points are
/// script_model and import_script, in model.cpp.
namespace laplace::detail::script {

namespace jit = torch::jit;

/// The steps from forward's result to one tensor within it: indices into tuples and lists, and keys of dictionaries.
using OutputPath = std::vector<c10::IValue>;
/// The path to the tensor that `output` names within the `returned` value. Throws unsupported_network, as pick_output
/// does.
OutputPath output_path(const jit::Value& returned, const std::string& output);

/// A module's `forward` as a Graph, with what is needed to call the module itself in the same way and compare them.
struct Translation {
  Graph graph;
  OutputPath output;
  /// For each argument of forward, the default that it is fixed at; empty for one that is an input of the graph.
  std::vector<std::optional<c10::IValue>> defaults;
};

/// Translates `forward`, the module's inlined graph. The result shares the module's parameters and buffers.
Translation translate(const jit::Module& module, jit::Graph& forward, const std::string& output);

/// What torch.jit.trace keeps of its examples: a dictionary from each method's name to a list of them, or None.
using TracedInputs = c10::IValue;

/// Reads the examples that a TorchScript file was traced with; None if it has none.
TracedInputs read_traced_inputs(const std::filesystem::path& path);

/// Sets InputSpec::is_traced and traced_shape for the graph's inputs. If the module kept no examples, whether it was
/// traced is guessed from its `forward`.
void mark_traced_inputs(Graph& graph, const jit::Module& module, const jit::Graph& forward, const TracedInputs& traced);

/// Adds the equivalent of one TorchScript node to `builder`, and returns its outputs. The caller handles nodes that
/// have blocks or work on objects.
Values translate_op(GraphBuilder& builder, const jit::Node& node, const Values& inputs);

/// Replaces "cpu" by "host" and "cuda" by "accelerator" in a string, since a program names no device. To the network's
/// own code, every device then appears to be "host".
std::string without_devices(std::string words);

}  // namespace laplace::detail::script
