#pragma once

#include <ATen/core/ivalue.h>

#include <cstddef>
#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "core/record.h"
#include "model/model.h"

/// The data of a Program: a network as a list of ops in single-assignment form. A GraphBuilder writes a Graph, a Plan
/// runs it, and graph_record stores it in the form that docs/program.md describes.
namespace laplace::detail {

/// Names one value of a graph: an input, a constant, a stored tensor or a node's result. It is below
/// Graph::value_count.
using ValueId = std::size_t;
using Values = std::vector<ValueId>;

inline constexpr int deepest_block = 128;              ///< Limit on the nesting of branches and loops.
inline constexpr std::int64_t most_program_axes = 64;  ///< Limit on the number of axes in a declared shape.
/// Limit on BatchLimits::least. Smaller batches are padded up to that size, so a file must not set it freely.
inline constexpr std::int64_t largest_least_batch = 1 << 20;

struct GraphNode;

/// Nodes that run in order: the whole network, one side of a branch, or the body of a loop.
struct GraphBlock {
  Values inputs;
  std::vector<GraphNode> nodes;
  Values outputs;
};

/// An ATen op, a builtin, or one of these:
/// - "if" takes a condition and has two blocks. Its outputs are those of the block that ran.
/// - "loop" takes (most turns, condition, carried...). Its block maps (turn, carried...) to (condition, carried...).
struct GraphNode {
  std::string op;  ///< "aten::add.Tensor", or a builtin's name.
  Values inputs{};
  Values outputs{};
  std::vector<std::string> names{};  ///< For an ATen op, the argument that each input is. The rest take defaults.
  std::vector<GraphBlock> blocks{};
  bool no_grad = false;      ///< The op runs with autograd off, as under torch.no_grad.
  bool no_autocast = false;  ///< The network chose this op's types itself, so a caller's autocast must not change them.

  [[nodiscard]] bool is_aten() const { return op.starts_with("aten::"); }
};

enum class TensorRole : std::uint8_t { parameter, buffer, constant };

/// A tensor that the graph stores, and the value `id` by which nodes refer to it.
struct GraphTensor {
  ValueId id;
  TensorRole role;
  Parameter named;
};

/// A whole network: its ops, its signature and its tensors.
struct Graph {
  GraphBlock body;  ///< Maps the network's inputs to its one output.
  std::vector<InputSpec> inputs;
  BatchLimits batch;
  std::map<ValueId, c10::IValue> constants;  ///< None, truth values, numbers, strings, and flat tuples of these.
  std::vector<GraphTensor> tensors;
  std::size_t value_count = 0;
  std::vector<std::string> warnings{};  ///< What Model::warnings returns.
};

/// Drops the nodes and constants that the output does not depend on. Parameters and buffers stay.
void remove_dead_code(Graph& graph);

/// Encodes the graph for an archive. The record shares the tensors' memory.
Record graph_record(const Graph& graph);
/// Decodes what graph_record wrote, and throws invalid_file if the encoding is malformed. Whether the ops and values
/// make sense is checked by Plan.
Graph read_graph(const Record& record);

}  // namespace laplace::detail
