#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "model/program/graph.h"

namespace laplace::detail {

/// The arguments of an ATen call, by their names in the op's schema.
using NamedValues = std::map<std::string, ValueId, std::less<>>;

/// Builds a Graph node by node, for the torch.export and TorchScript importers and for the recorder of live modules.
///
/// It folds constants, and rewrites each ATen call into ops that a Program may hold. An op with no such form becomes a
/// placeholder, which `finish` refuses only if the output depends on it.
class GraphBuilder {
 public:
  GraphBuilder();

  /// Declares the network's next input.
  ValueId input(InputSpec spec);
  /// Adds a stored tensor, without copying it. Throws unsupported_network if it is sparse, quantised or of a rare type.
  ValueId tensor(TensorRole role, Parameter named);
  /// Adds a constant: None, a truth value, a number, a string, or a flat list of those. Equal constants share one id.
  ValueId constant(const c10::IValue& value);
  /// The constant that `value` stands for; null if it is known only when the network runs.
  [[nodiscard]] const c10::IValue* known(ValueId value) const;

  /// Adds a call of an op from builtins.h, or gives its result directly if that is already known.
  ValueId builtin(std::string_view name, const Values& operands);
  ValueId tuple(const Values& items) { return builtin("tuple", items); }
  /// The items of `sequence`. The forward pass fails unless it has exactly `count`.
  Values unpack(ValueId sequence, std::size_t count);
  /// Adds a check that stops the forward pass with invalid_data and `message` unless `condition` holds.
  void require(ValueId condition, const std::string& message);

  /// Adds a call of the op with a `name` such as "aten::add.Tensor", and returns `results` values. Arguments that are
  /// left out take their defaults.
  Values aten(const std::string& name, NamedValues arguments, std::size_t results);
  /// Shorthand for `aten` with one result, and a `name` without "aten::".
  ValueId op(const std::string& name, NamedValues arguments) {
    return aten("aten::" + name, std::move(arguments), 1)[0];
  }
  /// Adds a placeholder for an op that cannot be stored. `why` follows the op's name in the error message. Unless it
  /// `has_effect`, such as overwriting an argument, the placeholder is dropped if nothing needs its results.
  Values unsupported(std::string_view name, std::string_view why, const Values& inputs, std::size_t results,
                     bool has_effect);

  /// Adds the nodes of a block, given the block's inputs, and returns its outputs.
  using Body = std::function<Values(const Values& inputs)>;
  /// Adds an "if" node, and returns its outputs. If `condition` is a constant, only the side that it selects is built.
  Values branch(ValueId condition, const Body& then, const Body& otherwise);
  /// Adds a "loop" node, and returns the final carried values. `state` is (most turns, condition, carried...), and
  /// `body` maps (turn, carried...) to (condition, carried...).
  Values loop(const Values& state, const Body& body);

  /// Names the layer that the next nodes belong to, for error messages. Without one, they name the last parameter used.
  void set_layer(std::string layer) { layer_ = std::move(layer); }
  /// Sets whether autograd ignores the next nodes. Returns the previous setting.
  bool set_no_grad(bool no_grad) { return std::exchange(no_grad_, no_grad); }

  /// Sets whether the next nodes keep their types under a caller's autocast. Returns the previous setting.
  bool set_no_autocast(bool no_autocast) { return std::exchange(no_autocast_, no_autocast); }

  /// Adds a warning to Graph::warnings, unless it is already there.
  void warn(std::string words);
  /// The stored tensor that the value is, or is detached from; null if there is none.
  [[nodiscard]] const GraphTensor* stored_tensor(ValueId value) const;
  /// The names of the parameters that these values are computed from. Call it after the last node.
  [[nodiscard]] std::vector<std::string> parameters_behind(const Values& values) const;

  /// What `finish` does about an op that cannot be stored and lies within a branch or a loop: refuse the network at
  /// once, or let a forward pass fail if it gets there.
  enum class InBranches : std::uint8_t { refuse, stop_when_reached };
  /// Removes dead code and returns the graph. Throws unsupported_network if it still needs an op that cannot be stored.
  Graph finish(ValueId output, BatchLimits batch, InBranches in_branches = InBranches::refuse) &&;

 private:
  Values new_values(std::size_t count);
  Values emit(GraphNode node, std::size_t results);
  GraphBlock block(std::size_t inputs, const Body& body);
  std::optional<ValueId> fold(std::string_view name, const Values& operands);

  Graph graph_;
  std::vector<GraphBlock> open_blocks_;
  std::unordered_map<std::string, ValueId> constant_ids_;
  std::unordered_map<ValueId, Values> tuples_;
  std::unordered_set<ValueId> never_none_;
  std::unordered_map<ValueId, std::string> parameter_names_;
  std::string layer_;
  std::string last_parameter_;
  bool no_grad_ = false;
  bool no_autocast_ = false;
  std::unordered_map<ValueId, ValueId> detached_from_;
};

/// Adds an equivalent of the op `name` in storable ops, and returns its results, or only the leading ones. Returns
/// nothing if no rewrite applies. GraphBuilder::aten tries it on each call.
std::optional<Values> rewrite_op(GraphBuilder& builder, const std::string& name, const NamedValues& arguments);
/// Writes out, in simpler ops, an op whose kernel does not check its arguments, has no derivative or exists only for
/// some devices: grouped products, the statistics and backward passes of norms, and the inner forms of Fourier
/// transforms. `name` is like "aten::native_layer_norm", and may be another library's. Returns nothing for other ops.
std::optional<Values> plain_form(GraphBuilder& builder, std::string_view name, const NamedValues& arguments);

/// Writes out, in simpler ops, the fused inference kernels of multi-head attention and of a transformer's encoder
/// layer, which have no derivative. `name` has no namespace. Returns nothing for other ops.
std::optional<Values> expand_fused_attention(GraphBuilder& builder, std::string_view name,
                                             const NamedValues& arguments);

}  // namespace laplace::detail
