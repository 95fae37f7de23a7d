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

using NamedValues = std::map<std::string, ValueId, std::less<>>;

/// What every importer writes its graph with. It works out what is known before the network runs, and puts each ATen
/// call into a storable form. What has no such form is refused only by `finish`, if the output depends on it.
class GraphBuilder {
 public:
  GraphBuilder();

  ValueId input(InputSpec spec);
  ValueId tensor(TensorRole role, Parameter named);
  /// None, a truth value, a number, a string, or a list of such values.
  ValueId constant(const c10::IValue& value);
  /// Null unless the value is a constant.
  [[nodiscard]] const c10::IValue* known(ValueId value) const;

  ValueId builtin(std::string_view name, const Values& operands);
  ValueId tuple(const Values& items) { return builtin("tuple", items); }
  Values unpack(ValueId sequence, std::size_t count);
  /// Stops the forward pass with invalid_data unless the condition holds.
  void require(ValueId condition, const std::string& message);

  /// `name` is like "aten::add.Tensor". Returns `results` values.
  Values aten(const std::string& name, NamedValues arguments, std::size_t results);
  /// An op with one result; `name` has no namespace.
  ValueId op(const std::string& name, NamedValues arguments) {
    return aten("aten::" + name, std::move(arguments), 1)[0];
  }
  /// Stands for an op that cannot be stored. `why` follows the op's name in the message.
  Values unsupported(std::string_view name, std::string_view why, const Values& inputs, std::size_t results,
                     bool has_effect);

  using Body = std::function<Values(const Values& inputs)>;
  Values branch(ValueId condition, const Body& then, const Body& otherwise);
  /// `state` is (most turns, condition, carried...), and `body` is as GraphNode describes.
  Values loop(const Values& state, const Body& body);

  /// Where the next nodes are, for messages. Without it they name the parameter that was used last.
  void set_layer(std::string layer) { layer_ = std::move(layer); }
  /// Whether autograd ignores the next nodes. Returns the previous setting.
  bool set_no_grad(bool no_grad) { return std::exchange(no_grad_, no_grad); }

  /// Whether the next nodes keep their types under a caller's autocast. Returns the previous setting.
  bool set_no_autocast(bool no_autocast) { return std::exchange(no_autocast_, no_autocast); }

  /// Adds to Graph::warnings.
  void warn(std::string words);
  /// The stored tensor that the value is, or is detached from; null if there is none.
  [[nodiscard]] const GraphTensor* stored_tensor(ValueId value) const;
  /// The names of the parameters that these values are computed from. Call it after the last node.
  [[nodiscard]] std::vector<std::string> parameters_behind(const Values& values) const;

  /// What becomes of an op that cannot be stored and only runs on some condition.
  enum class InBranches : std::uint8_t { refuse, stop_when_reached };
  /// Throws unsupported_network.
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

/// The same computation in storable ops, if `name` needs another form. It may give only the leading results.
std::optional<Values> rewrite_op(GraphBuilder& builder, const std::string& name, const NamedValues& arguments);
/// Ops whose kernels take their arguments on trust, have no derivative or exist only for some devices, in plain ops:
/// grouped products, the statistics and backward passes of norms, and the inner forms of Fourier transforms.
/// `name` is like "aten::native_layer_norm", and may be another library's.
std::optional<Values> plain_form(GraphBuilder& builder, std::string_view name, const NamedValues& arguments);

/// The fused attention ops of inference, which have no derivative, in plain ops.
std::optional<Values> expand_fused_attention(GraphBuilder& builder, std::string_view name,
                                             const NamedValues& arguments);

}  // namespace laplace::detail
