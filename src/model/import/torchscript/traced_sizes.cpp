#include <caffe2/serialize/inline_container.h>
#include <torch/csrc/jit/frontend/script_type_parser.h>
#include <torch/csrc/jit/serialization/import_read.h>

#include <algorithm>

#include "model/import/torchscript/script.h"
#include "model/ops/op_schema.h"

namespace laplace::detail::script {
namespace {

bool has_node(const jit::Block& block, c10::ArrayRef<c10::Symbol> kinds) {
  return std::any_of(block.nodes().begin(), block.nodes().end(),
                     [&](const jit::Node* node) { return std::ranges::count(kinds, node->kind()) > 0; });
}

// Scripting keeps Python's branches and its modules' constants, such as in_features. Tracing keeps neither.
bool looks_traced(const jit::Module& module, const jit::Graph& forward) {
  const auto modules = module.modules();
  bool has_constants = false;
  for (const auto& part : modules) {
    has_constants |= part.type()->numConstants() > 0;
    const auto name = part.type()->name().value_or(c10::QualifiedName("unnamed")).name();
    if (part.type()->numConstants() == 0 && is_one_of(name, "Linear Conv1d Conv2d Conv3d Embedding")) {
      return true;  // a traced part of a scripted network
    }
  }
  return has_node(*forward.block(), {c10::prim::NumToTensor}) ||
         (!has_constants && !has_node(*forward.block(), {c10::prim::If, c10::prim::Loop}));
}

}  // namespace

TracedInputs read_traced_inputs(const std::filesystem::path& path) {
  caffe2::serialize::PyTorchStreamReader reader(path.string());
  if (!reader.hasRecord("traced_inputs.pkl")) {
    return TracedInputs();
  }
  const auto parse_type = [](const std::string& name) { return jit::ScriptTypeParser().parseType(name); };
  return jit::readArchiveAndTensors("traced_inputs", "", "traced_inputs/", std::nullopt, std::nullopt, at::kCPU, reader,
                                    parse_type);
}

void mark_traced_inputs(Graph& graph, const jit::Module& module, const jit::Graph& forward,
                        const TracedInputs& traced) {
  std::vector<c10::IValue> examples;
  if (traced.isGenericDict() && traced.toGenericDict().contains("forward")) {
    examples = traced.toGenericDict().at("forward").toListRef().vec();
  }
  const bool has_examples = examples.size() == graph.inputs.size();
  const bool is_traced = has_examples || looks_traced(module, forward);
  for (std::size_t i = 0; i < graph.inputs.size(); ++i) {
    graph.inputs[i].is_traced = is_traced;
    if (has_examples && examples[i].isTensor() && examples[i].toTensor().dim() > 0) {
      graph.inputs[i].traced_shape = examples[i].toTensor().sizes().slice(1).vec();
    }
  }
}

}  // namespace laplace::detail::script
