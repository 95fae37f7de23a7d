#include "jacobian/forward/op_call.h"

#include <ATen/ops/_scaled_dot_product_attention_math.h>

#include <initializer_list>
#include <unordered_map>

#include "model/ops/op_schema.h"

namespace laplace::detail {
namespace {

std::unordered_map<std::string_view, OpKind> list_op_kinds() {
  std::unordered_map<std::string_view, OpKind> kinds;
  const auto list = [&](OpKind kind, std::initializer_list<std::string_view> names) {
    for (const auto name : names) {
      kinds.emplace(name, kind);
    }
  };
  list(OpKind::linear, {"linear"});
  list(OpKind::addmm, {"addmm"});
  list(OpKind::matmul, {"matmul", "mm", "linalg_matmul"});
  list(OpKind::product, {"einsum", "bmm", "baddbmm", "mv", "addmv", "bilinear", "tensordot", "inner"});
  list(OpKind::convolution, {"conv1d", "conv2d", "conv3d", "conv_transpose1d", "conv_transpose2d", "conv_transpose3d",
                             "convolution", "_convolution", "_convolution_mode"});
  list(OpKind::embedding, {"embedding"});
  list(OpKind::add, {"add"});
  list(OpKind::subtract, {"sub", "subtract"});
  list(OpKind::multiply, {"mul", "multiply"});
  list(OpKind::prelu, {"prelu"});
  list(OpKind::channel_norm, {"batch_norm", "native_batch_norm", "_native_batch_norm_legit_no_training", "group_norm",
                              "native_group_norm", "instance_norm"});
  list(OpKind::trailing_norm, {"layer_norm", "native_layer_norm", "rms_norm"});
  list(OpKind::recurrent,
       {"lstm", "gru", "rnn_tanh", "rnn_relu", "lstm_cell", "gru_cell", "rnn_tanh_cell", "rnn_relu_cell"});
  list(OpKind::attention, {"scaled_dot_product_attention"});
  list(OpKind::softmax,
       {"softmax", "_softmax", "log_softmax", "_log_softmax", "special_softmax", "special_log_softmax"});
  list(OpKind::sigmoid, {"sigmoid", "special_expit", "log_sigmoid"});
  list(OpKind::log_or_exp, {"log", "exp"});
  list(OpKind::join, {"cat", "concat", "stack", "hstack"});
  list(OpKind::reshape, {"view", "view_as", "_unsafe_view", "reshape", "reshape_as", "flatten", "unflatten", "squeeze",
                         "unsqueeze", "alias", "contiguous", "clone"});
  list(OpKind::rearrange, {"permute", "transpose", "t", "movedim", "swapaxes", "select", "slice", "narrow", "expand",
                           "expand_as", "to", "_to_copy", "type_as"});
  list(OpKind::max_pool, {"max_pool2d"});
  list(OpKind::like, {"zeros_like", "ones_like", "full_like", "empty_like", "new_zeros", "new_ones", "new_full",
                      "new_empty", "size", "sym_size", "is_floating_point", "_assert_tensor_metadata"});
  list(OpKind::detach, {"detach"});
  list(OpKind::rounding, {"round", "floor", "ceil", "trunc", "sign", "sgn"});
  list(OpKind::sized_by_values, {"nonzero", "nonzero_numpy", "argwhere", "masked_select", "bincount", "_unique2",
                                 "unique_dim", "unique_consecutive", "_pack_padded_sequence"});
  list(OpKind::index, {"index"});
  return kinds;
}

OpKind kind_of(const OpCall& call) {
  static const auto kinds = list_op_kinds();
  if (call.name() == "where" && call.stack.size() == 1) {
    return OpKind::sized_by_values;
  }
  const auto found = kinds.find(call.name());
  return found == kinds.end() ? OpKind::other : found->second;
}

}  // namespace

OpCall::OpCall(const c10::OperatorHandle& handle, torch::jit::Stack& values)
    : op(handle), stack(values), kind(kind_of(*this)) {}

std::string_view OpCall::name() const {
  constexpr std::string_view prefix = "aten::";
  std::string_view own = op.operator_name().name;
  if (!own.starts_with(prefix)) {
    return {};
  }
  own.remove_prefix(prefix.size());
  own.remove_suffix(own.ends_with('_') && !own.ends_with("__") ? 1 : 0);
  return own;
}

std::optional<std::size_t> OpCall::position(std::string_view name) const {
  return op.schema().argumentIndexWithName(name);
}

const c10::IValue& OpCall::argument(std::string_view name) const {
  static const c10::IValue none;
  const auto place = position(name);
  return place ? stack[*place] : none;
}

Tensor OpCall::tensor(std::size_t place) const {
  return place < stack.size() && stack[place].isTensor() ? stack[place].toTensor() : Tensor();
}

bool OpCall::overwrites(std::size_t place) const {
  return is_written(op.schema().arguments()[place]);
}

bool OpCall::reads_values(std::size_t place) const {
  return kind != OpKind::like && (!rearranges() || place == 0);
}

bool OpCall::may_return_view() const {
  const auto& arguments = op.schema().arguments();
  return rearranges() || (!arguments.empty() && arguments[0].alias_info() != nullptr && !overwrites(0));
}

bool OpCall::is_pointwise(std::size_t place) const {
  const auto& training = argument("training");
  const bool is_fixed_norm = kind == OpKind::channel_norm && training.isBool() && !training.toBool();
  return op.hasTag(at::Tag::pointwise) || (place == 0 && (kind == OpKind::prelu || is_fixed_norm));
}

std::int64_t OpCall::products_per_result() const {
  const auto size_at = [&](std::size_t place, std::int64_t axis) {
    const auto operand = tensor(place);
    return operand.defined() && operand.dim() > 1 && !operand.is_nested() ? operand.size(axis) : 0;
  };
  switch (kind) {
    case OpKind::linear:
    case OpKind::matmul:
      return size_at(0, -1);
    case OpKind::addmm:
      return size_at(1, -1);
    case OpKind::convolution:
      return size_at(1, 0) > 0 ? tensor(1).numel() / size_at(1, 0) : 0;
    case OpKind::attention:
      return 2 * size_at(1, -2);
    default:
      return 0;
  }
}

void drop_gradient_tricks(const OpCall& call) {
  if (call.name().starts_with("embedding")) {
    for (const auto* option : {"scale_grad_by_freq", "sparse"}) {
      if (const auto place = call.position(option)) {
        call.stack[*place] = false;
      }
    }
  }
}

void run_plain_attention(const OpCall& call) {
  const auto query = call.tensor(0);
  auto mask = call.argument("attn_mask").toOptional<Tensor>();
  if (mask && mask->defined() && mask->scalar_type() == at::kBool) {
    mask = mask->to(query.scalar_type()).log();
  }
  const auto [result, weights] = at::_scaled_dot_product_attention_math(
      query, call.tensor(1), call.tensor(2), mask, call.argument("dropout_p").toDouble(),
      call.argument("is_causal").toBool(), std::nullopt, call.argument("scale").toOptional<double>(),
      call.argument("enable_gqa").toBool());
  call.stack.assign(1, result);
}

}  // namespace laplace::detail
