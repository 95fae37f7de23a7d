#include <algorithm>
#include <array>
#include <numeric>
#include <unordered_map>

#include "core/text.h"
#include "model/import/pt2/pt2.h"
#include "model/ops/builtins.h"
#include "model/ops/op_schema.h"

namespace laplace::detail::pt2 {
namespace {

// From a Python function on sizes, such as _operator.and_ or torch.sym_max, to a builtin's name.
std::string builtin_for(std::string_view target) {
  constexpr auto renamed = std::to_array<std::pair<std::string_view, std::string_view>>({{"truediv", "div"},
                                                                                         {"trunc", "int"},
                                                                                         {"ite", "choose"},
                                                                                         {"pos", "number"},
                                                                                         {"and_", "and"},
                                                                                         {"or_", "or"},
                                                                                         {"not_", "not"}});
  auto name = target.substr(target.rfind('.') + 1);
  if (const auto mark = name.find("sym_"); mark != std::string_view::npos) {
    name.remove_prefix(mark + 4);
  }
  const auto* found = std::ranges::find(renamed, name, &decltype(renamed)::value_type::first);
  return std::string(found != renamed.end() ? found->second : name);
}

// nn_module_stack is "key,path,class;key,path,class", from the outside in.
std::string layer_of(const Json& node) {
  const auto stack = node.at("metadata").value("nn_module_stack", "");
  const auto last = stack.substr(stack.rfind(';') + 1);
  const auto start = last.find(',') + 1;
  return last.substr(start, last.find(',', start) - start);
}

// A strict export names the function. Any other leaves only a stack in which a `forward` follows a call of `apply`.
bool is_in_custom_function(const Json& node) {
  const auto& metadata = node.at("metadata");
  const auto stack = metadata.value("stack_trace", "");
  const auto call = stack.find(".apply(");
  return metadata.value("source_fn_stack", "").find("autograd.Function") != std::string::npos ||
         (call != std::string::npos && stack.find(", in forward", call) != std::string::npos);
}

// Whether a pass of the exporter made the node from a call of `target`.
bool came_from(const Json& node, std::string_view target) {
  return node.at("metadata").value("from_node", "").find(text(R"("target": "{}")", target)) != std::string::npos;
}

// The ops that autocast runs in low precision. It runs others in float32, or leaves them alone.
bool runs_in_low_precision(std::string_view name) {
  return name.starts_with("conv") ||
         is_one_of(name,
                   "addbmm addmm addmv addr baddbmm bmm chain_matmul einsum linalg_multi_dot "
                   "linalg_vecdot linear matmul mm mv prelu scaled_dot_product_attention tensordot");
}

class GraphTranslator {
 public:
  /// The results of ops in custom autograd functions are added to `in_custom_functions`.
  GraphTranslator(GraphBuilder& builder, const Json& graph, int depth, bool autocast, Values& in_custom_functions)
      : builder_(builder),
        graph_(graph),
        depth_(depth),
        autocast_(autocast),
        in_custom_functions_(in_custom_functions) {}

  Values translate(const Values& inputs) {
    if (depth_ > deepest_block || inputs.size() != graph_.at("inputs").size()) {
      fail(ErrorCode::invalid_file, "its graph is damaged: a part is nested too deeply, or has the wrong inputs");
    }
    bind_all(graph_.at("inputs"), inputs);
    for (const auto& node : graph_.at("nodes")) {
      builder_.set_layer(layer_of(node));
      add_node(node);
    }
    return values_of(graph_.at("outputs"));
  }

 private:
  // The name of the value that an argument stands for; null for a literal or a list.
  static const Json* name_in(const Json& argument) {
    const auto* inner = &argument;
    while (inner->is_object() && inner->size() == 1) {
      if (inner->contains("name") || inner->contains("as_name")) {
        return &inner->front();
      }
      inner = &inner->front();
    }
    return nullptr;
  }

  ValueId literal(std::string_view kind, const Json& value) {
    if (kind.starts_with("as_float")) {  // JSON has no infinity, so that comes as a string
      return builder_.constant(value.is_string() ? std::stod(value.get<std::string>()) : value.get<double>());
    }
    if (kind.starts_with("as_int")) {
      return builder_.constant(integer_of(value));
    }
    if (kind.starts_with("as_bool")) {
      return builder_.constant(value.get<bool>());
    }
    if (kind.starts_with("as_string") && value.is_string()) {
      return builder_.constant(value.get<std::string>());
    }
    if (kind == "as_scalar_type") {
      return builder_.constant(dtype_of(value));
    }
    if (kind == "as_memory_format") {
      using Format = at::MemoryFormat;
      constexpr std::array formats{Format::Contiguous, Format::ChannelsLast, Format::ChannelsLast3d, Format::Preserve};
      return builder_.constant(formats.at(static_cast<std::size_t>(integer_of(value)) - 1));
    }
    if (kind == "as_complex") {
      return builder_.constant(c10::complex(value.at("real").get<double>(), value.at("imag").get<double>()));
    }
    if (is_one_of(kind, "as_none as_device as_layout")) {
      return builder_.constant({});
    }
    return builder_.unsupported(kind, "is a kind of argument that cannot be stored", {}, 1, false)[0];
  }

  ValueId value_of(const Json& json, std::string_view kind = {}, int depth = 0) {
    constexpr int deepest_argument = 8;
    if (depth > deepest_argument) {
      fail(ErrorCode::invalid_file, "its graph is damaged: an argument is nested too deeply");
    }
    if (const auto* name = name_in(json)) {
      const auto found = values_.find(name->get<std::string>());
      if (found == values_.end()) {
        fail(ErrorCode::invalid_file, "its graph is damaged: nothing makes '{}'", name->get<std::string>());
      }
      return found->second;
    }
    if (json.is_array()) {
      Values items;
      for (const auto& item : json) {
        items.push_back(value_of(item, kind, depth + 1));
      }
      return builder_.tuple(items);
    }
    if (json.is_object() && json.size() == 1 && json.begin().key().starts_with("as_")) {
      return value_of(json.front(), json.begin().key(), depth + 1);
    }
    return literal(kind, json);
  }

  Values values_of(const Json& arguments) {
    Values result;
    for (const auto& argument : arguments) {
      result.push_back(value_of(argument));
    }
    return result;
  }

  void bind_all(const Json& arguments, const Values& values) {
    for (std::size_t i = 0; i < arguments.size(); ++i) {
      const auto& argument = arguments.at(i);
      if (const auto* name = name_in(argument)) {
        values_[name->get<std::string>()] = values.at(i);
      } else if (argument.contains("as_tensors")) {
        const auto& items = argument.at("as_tensors");
        const auto parts = builder_.unpack(values.at(i), items.size());
        for (std::size_t j = 0; j < parts.size(); ++j) {
          values_[items.at(j).at("name").get<std::string>()] = parts[j];
        }
      }
    }
  }

  // The node's inputs from `first` on, with lists spread out.
  Values operands(const Json& node, std::size_t first) {
    Values result;
    const auto& inputs = node.at("inputs");
    for (auto i = first; i < inputs.size(); ++i) {
      const Union argument(inputs.at(i).at("arg"));
      const auto value = value_of(argument.value, argument.kind);
      const auto items = argument.value.is_array() ? builder_.unpack(value, argument.value.size()) : Values{value};
      result.insert(result.end(), items.begin(), items.end());
    }
    return result;
  }

  void add_node(const Json& node) {
    const auto target = node.at("target").get<std::string>();
    const auto& outputs = node.at("outputs");
    constexpr std::string_view ops = "torch.ops.";
    if (target.starts_with("torch.ops.higher_order.")) {
      const bool is_list = outputs.size() == 1 && outputs.at(0).contains("as_tensors");
      const auto& names = is_list ? outputs.at(0).at("as_tensors") : outputs;
      bind_all(names, higher_order(target.substr(target.rfind('.') + 1), node, names.size()));
    } else if (target.starts_with(ops)) {
      auto name = target.substr(ops.size(), target.ends_with(".default") ? target.rfind('.') - ops.size() : SIZE_MAX);
      name.replace(name.find('.'), 1, "::");
      // run_decompositions() drops detach and no_grad, and only the nodes' notes still tell of them.
      name = name == "aten::alias" && came_from(node, "aten.detach.default") ? "aten::detach" : name;
      const bool was_under_no_grad = came_from(node, "wrap_with_set_grad_enabled") && !is_in_custom_function(node);
      const bool outer = builder_.set_no_grad(false);
      builder_.set_no_grad(outer || (was_under_no_grad && depth_ == 0));
      const auto results = call(name, node);
      builder_.set_no_grad(outer);
      bind_all(outputs, results);
      if (is_in_custom_function(node)) {
        in_custom_functions_.insert(in_custom_functions_.end(), results.begin(), results.end());
      }
    } else {
      bind_all(outputs, {arithmetic(builtin_for(target), operands(node, 0))});
    }
  }

  ValueId arithmetic(const std::string& name, const Values& inputs) {
    if (name == "lshift" || name == "rshift") {
      const auto power = builder_.builtin("pow", {builder_.constant(2), inputs.at(1)});
      return builder_.builtin(name == "lshift" ? "mul" : "floordiv", {inputs[0], power});
    }
    // The other builtins make strings and sequences, which folding constants could blow up.
    if (name != "getitem" && std::ranges::count(number_builtins(), name, &Builtin::name) == 0) {
      return builder_.unsupported(name, "is not arithmetic on sizes", inputs, 1, false)[0];
    }
    const auto result = builder_.builtin(name, name == "sum" ? Values{builder_.tuple(inputs)} : inputs);
    return name == "round" ? builder_.builtin("int", {result}) : result;
  }

  // Undefined for anything but a floating-point tensor.
  [[nodiscard]] at::ScalarType float_type_of(const Json& argument) const {
    if (!argument.contains("as_tensor")) {
      return at::ScalarType::Undefined;
    }
    const auto& name = argument.at("as_tensor").at("name").get_ref<const std::string&>();
    const auto dtype = dtype_of(graph_.at("tensor_values").at(name).at("dtype"));
    return at::isFloatingType(dtype) ? dtype : at::ScalarType::Undefined;
  }

  Values call(const std::string& name, const Json& node) {
    const auto& outputs = node.at("outputs");
    const auto result_type = outputs.empty() ? at::ScalarType::Undefined : float_type_of(outputs.at(0));
    const auto op = find_op(name);
    const bool gives_floats = op && at::isFloatingType(result_type);
    // Autocast's own casts are not in the graph, but the types of the results show where they were.
    const bool casts = autocast_ && gives_floats && !op->schema().hasAnyAliasInfo() &&
                       (result_type == at::kFloat || runs_in_low_precision(base_name(name)));
    const auto cast = [&](const Json& tensor) {
      const bool differs = casts && at::isFloatingType(float_type_of(tensor)) && float_type_of(tensor) != result_type;
      return differs ? converted(value_of(tensor), result_type) : value_of(tensor);
    };
    NamedValues arguments;
    bool has_tensor = false;
    for (const auto& input : node.at("inputs")) {
      const auto& argument = input.at("arg");
      auto value = cast(argument);
      if (casts && argument.contains("as_tensors")) {
        Values items;
        for (const auto& item : argument.at("as_tensors")) {
          items.push_back(cast({{"as_tensor", item}}));
        }
        value = builder_.tuple(items);
      }
      has_tensor = has_tensor || argument.contains("as_tensor");
      arguments.emplace(input.at("name").get<std::string>(), value);
    }
    // The exporting process may have had another default type.
    if (!has_tensor && gives_floats && op->schema().argumentIndexWithName("dtype")) {
      arguments["dtype"] = builder_.constant(result_type);
    }
    if (name == "aten::as_strided") {
      arguments["self"] = in_order_of_memory(node.at("inputs").at(0).at("arg"));
    }
    return builder_.aten(name, std::move(arguments), outputs.size());
  }

  ValueId converted(ValueId tensor, at::ScalarType dtype) {
    return builder_.op("to.dtype", {{"self", tensor}, {"dtype", builder_.constant(dtype)}});
  }

  // Strides count the memory that the tensor had when it was exported, which another kernel may lay out otherwise.
  ValueId in_order_of_memory(const Json& tensor) {
    const auto& meta = graph_.at("tensor_values").at(tensor.at("as_tensor").at("name").get<std::string>());
    const auto& strides = meta.at("strides");
    std::vector<std::int64_t> order(strides.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, std::greater(), [&](auto axis) { return example_size(strides.at(axis)); });
    double values = 1;
    bool is_dense = example_size(meta.at("storage_offset")) == 0;
    for (const auto axis : std::vector(order.rbegin(), order.rend())) {
      const auto size = example_size(meta.at("sizes").at(axis));
      is_dense &= size == 1 || static_cast<double>(example_size(strides.at(axis))) == values;
      values *= static_cast<double>(size);
    }
    if (!is_dense) {
      return builder_.unsupported("aten::as_strided", "takes strides of part of a tensor. Call contiguous() first", {},
                                  1, false)[0];
    }
    const auto permuted = builder_.op("permute", {{"self", value_of(tensor)}, {"dims", builder_.constant(order)}});
    return builder_.op("contiguous", {{"self", permuted}});
  }

  Values higher_order(const std::string& name, const Json& node, std::size_t results) {
    const auto argument = [&](std::size_t i) -> const Json& { return node.at("inputs").at(i).at("arg"); };
    const auto inner = [&](std::size_t i, const Values& inputs, bool autocast) {
      return GraphTranslator(builder_, argument(i).at("as_graph").at("graph"), depth_ + 1, autocast,
                             in_custom_functions_)
          .translate(inputs);
    };
    if (name == "wrap_with_set_grad_enabled") {
      // A strict export puts a custom function's forward under no_grad, and drops the backward that bridged it.
      const auto& nodes = argument(1).at("as_graph").at("graph").at("nodes");
      const bool is_function = !nodes.empty() && std::all_of(nodes.begin(), nodes.end(), is_in_custom_function);
      const bool outer = builder_.set_no_grad(!argument(0).at("as_bool").get<bool>() && !is_function);
      auto outputs = inner(1, operands(node, 2), autocast_);
      builder_.set_no_grad(outer);
      return outputs;
    }
    if (name == "wrap_with_autocast") {
      // Under a caller's autocast the region's operands arrive in other types than they were exported with.
      auto inputs = operands(node, 5);
      for (std::size_t i = 0; i < inputs.size() && inputs.size() + 5 == node.at("inputs").size(); ++i) {
        const auto dtype = float_type_of(argument(i + 5));
        const bool may_differ = at::isFloatingType(dtype) && builder_.stored_tensor(inputs[i]) == nullptr;
        inputs[i] = may_differ ? converted(inputs[i], dtype) : inputs[i];
      }
      const bool outer = builder_.set_no_autocast(true);
      auto outputs = inner(4, inputs, argument(2).at("as_bool").get<bool>());
      builder_.set_no_autocast(outer);
      return outputs;
    }
    if (name == "cond") {
      const auto inputs = operands(node, 3);
      return builder_.branch(
          value_of(argument(0)), [&](const Values&) { return inner(1, inputs, autocast_); },
          [&](const Values&) { return inner(2, inputs, autocast_); });
    }
    return builder_.unsupported(name, "cannot be stored. Write it with a plain loop or torch.cond", {}, results, false);
  }

  GraphBuilder& builder_;
  const Json& graph_;
  int depth_;
  bool autocast_;
  Values& in_custom_functions_;
  std::unordered_map<std::string, ValueId> values_;
};

}  // namespace

Values translate_graph(GraphBuilder& builder, const Json& graph, const Values& inputs) {
  Values in_custom_functions;
  auto outputs = GraphTranslator(builder, graph, 0, false, in_custom_functions).translate(inputs);
  if (const auto names = builder.parameters_behind(in_custom_functions); !names.empty()) {
    builder.warn(text(
        "the export dropped the backward of a custom autograd function, so the gradients of {} go through the ops of "
        "its "
        "forward. That is exact unless the backward was no true derivative, as in a straight-through estimator; write "
        "such a function as x + (f(x) - x).detach()",
        list_text(names)));
  }
  return outputs;
}

}  // namespace laplace::detail::pt2
