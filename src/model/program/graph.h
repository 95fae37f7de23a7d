#pragma once

#include <ATen/core/ivalue.h>

#include <cstddef>
#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "core/record.h"
#include "model/model.h"

/// What a Program is made of: ops in single-assignment form. docs/program.md describes the stored form.
namespace laplace::detail {

using ValueId = std::size_t;
using Values = std::vector<ValueId>;

inline constexpr int deepest_block = 128;
inline constexpr std::int64_t most_program_axes = 64;
inline constexpr std::int64_t largest_least_batch = 1 << 20;  ///< Smaller batches are padded up to the least.

struct GraphNode;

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
  bool no_grad = false;
  bool no_autocast = false;  ///< It lies in a region whose types the network chose, and a caller's autocast must keep.

  [[nodiscard]] bool is_aten() const { return op.starts_with("aten::"); }
};

enum class TensorRole : std::uint8_t { parameter, buffer, constant };

struct GraphTensor {
  ValueId id;
  TensorRole role;
  Parameter named;
};

struct Graph {
  GraphBlock body;  ///< From the network's inputs to its one output.
  std::vector<InputSpec> inputs;
  BatchLimits batch;
  std::map<ValueId, c10::IValue> constants;  ///< None, truth values, numbers, strings, and flat tuples of these.
  std::vector<GraphTensor> tensors;
  std::size_t value_count = 0;
  std::vector<std::string> warnings{};  ///< As Model::warnings.
};

/// Drops the nodes and constants that the output does not depend on. Parameters and buffers stay.
void remove_dead_code(Graph& graph);

/// Shares the tensors' memory.
Record graph_record(const Graph& graph);
/// Checks the encoding; Plan checks the meaning. Throws invalid_file.
Graph read_graph(const Record& record);

}  // namespace laplace::detail
