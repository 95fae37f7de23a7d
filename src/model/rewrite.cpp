#include <array>

#include "core/text.h"
#include "model/builtins.h"
#include "model/graph_builder.h"
#include "model/op_schema.h"

namespace laplace::detail {
namespace {

// The new op takes those arguments of the old one that it has names for, and `old_name` as `new_name`.
struct Replacement {
  std::string_view old_op;
  std::string_view new_op;
  std::string_view old_name{};
  std::string_view new_name{};
};

constexpr auto replacements = std::to_array<Replacement>({
    // A view needs strides that another device's kernels may not give; reshape is the same where they do.
    {"view", "reshape", "size", "shape"},
    {"view_as", "reshape_as"},
    {"_unsafe_view", "reshape", "size", "shape"},
    {"_reshape_alias", "reshape", "size", "shape"},
    // Unchecked, or uninitialised
    {"_unsafe_index.Tensor", "index.Tensor"},
    {"_unsafe_index_put", "index_put"},
    {"_index_put_impl_", "index_put_"},
    {"empty.memory_format", "zeros"},
    {"empty_strided", "zeros"},
    {"empty_permuted", "zeros"},
    {"empty_like", "zeros_like"},
    {"new_empty", "new_zeros"},
    {"new_empty_strided", "new_zeros"},
    // The inner forms of ops that check their arguments and pick a kernel for the device
    {"_convolution", "convolution"},
    {"_convolution.deprecated", "convolution"},
    {"_softmax", "softmax.int"},
    {"_log_softmax", "log_softmax.int"},
    {"_adaptive_avg_pool2d", "adaptive_avg_pool2d"},
    {"_adaptive_avg_pool3d", "adaptive_avg_pool3d"},
    {"_cdist_forward", "cdist"},
    {"_local_scalar_dense", "item"},
    {"_weight_norm_interface", "_weight_norm"},
    {"_fused_rms_norm", "rms_norm"},
    {"grid_sampler_2d", "grid_sampler"},
    {"grid_sampler_3d", "grid_sampler"},
    {"log_sigmoid_forward", "log_sigmoid"},
    {"native_channel_shuffle", "channel_shuffle"},
    {"native_layer_norm", "layer_norm"},
    {"native_group_norm", "group_norm", "group", "num_groups"},
    {"native_batch_norm", "batch_norm"},
    {"_native_batch_norm_legit", "batch_norm"},
    {"_native_batch_norm_legit.no_stats", "batch_norm"},
    {"_native_batch_norm_legit_functional", "batch_norm"},
    {"_native_batch_norm_legit_no_training", "batch_norm"},
    {"_batch_norm_no_update", "batch_norm"},
    {"_scaled_dot_product_flash_attention_for_cpu", "scaled_dot_product_attention"},
    {"_scaled_dot_product_flash_attention", "scaled_dot_product_attention"},
    {"_scaled_dot_product_efficient_attention", "scaled_dot_product_attention", "attn_bias", "attn_mask"},
    // Bookkeeping of the tracers
    {"lift_fresh", "clone"},
    {"lift_fresh_copy", "clone"},
    {"detach_", "detach"},
});

ValueId replaced(GraphBuilder& builder, const Replacement& replacement, const NamedValues& old_arguments) {
  const auto name = std::string(replacement.new_op);
  NamedValues arguments;
  for (const auto& argument : find_op("aten::" + name).value().schema().arguments()) {
    const auto old =
        old_arguments.find(argument.name() == replacement.new_name ? replacement.old_name : argument.name());
    if (old != old_arguments.end()) {
      arguments.emplace(argument.name(), old->second);
    } else if (name == "batch_norm") {  // statistics, training and cudnn_enabled have no defaults
      arguments.emplace(argument.name(), argument.name().starts_with("running")
                                             ? builder.constant({})
                                             : builder.constant(argument.name() != "training"));
    }
  }
  return builder.op(name, std::move(arguments));
}

bool is_constant(const GraphBuilder& builder, ValueId value, const c10::IValue& expected) {
  return builder.known(value) != nullptr && equal_values(*builder.known(value), expected);
}

}  // namespace

std::optional<Values> rewrite_op(GraphBuilder& builder, const std::string& name, const NamedValues& arguments) {
  if (!name.starts_with("aten::")) {
    return {};
  }
  const auto op = std::string_view(name).substr(name.find("::") + 2);
  const auto base = base_name(name);
  for (const auto& replacement : replacements) {
    if (replacement.old_op == op) {
      return Values{replaced(builder, replacement, arguments)};
    }
  }
  if (base.find("dropout") != std::string_view::npos && arguments.contains("train") && arguments.contains("p") &&
      (is_constant(builder, arguments.at("train"), false) || is_constant(builder, arguments.at("p"), 0))) {
    return Values{arguments.at(arguments.contains("input") ? "input" : "self")};
  }
  if (op == "_convolution_mode") {
    if (const auto* stride = builder.known(arguments.at("stride")); stride != nullptr && stride->isList()) {
      return Values{builder.op(text("conv{}d.padding", stride->toListRef().size()), arguments)};
    }
  }
  if (is_one_of(base, "embedding embedding_bag") && !is_constant(builder, arguments.at("sparse"), false)) {
    auto dense = arguments;
    dense["sparse"] = builder.constant(false);
    return builder.aten(name, std::move(dense), base == "embedding" ? 1 : 4);
  }
  if (op == "sym_size.int" || op == "size.int") {
    return Values{builder.builtin("size", {arguments.at("self"), arguments.at("dim")})};
  }
  if (op == "sym_numel") {
    return Values{builder.builtin("numel", {arguments.at("self")})};
  }
  if (op == "_assert_scalar") {
    builder.builtin("require", {arguments.at("self"), arguments.at("assert_msg")});
    return Values{};
  }
  if (is_one_of(base, "_assert_async _assert_tensor_metadata sym_constrain_range sym_constrain_range_for_size")) {
    return Values{};
  }
  if (is_one_of(base, "requires_grad_ pin_memory")) {
    return Values{arguments.at("self")};
  }
  if (base.starts_with("_nested_tensor_from_mask")) {
    // Only nn.TransformerEncoder asks whether a mask is aligned, and takes its plain path if not.
    return base.ends_with("left_aligned")
               ? Values{builder.constant(false)}
               : builder.unsupported(name, "has no derivative. Trace the network with gradients enabled", {}, 1, false);
  }
  return expand_fused_attention(builder, op, arguments);
}

}  // namespace laplace::detail
