#include <array>

#include "core/text.h"
#include "model/building/graph_builder.h"
#include "model/ops/builtins.h"
#include "model/ops/op_schema.h"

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
    {"_pdist_forward", "pdist"},
    {"_prelu_kernel", "prelu"},
    {"_euclidean_dist", "cdist"},
    {"_conj", "conj"},
    {"_conj_physical", "conj_physical"},
    {"_neg_view", "neg"},
    {"_linalg_det", "linalg_det"},
    {"_linalg_solve_ex", "linalg_solve"},
    {"_is_all_true", "all"},
    {"_is_any_true", "any"},
    {"native_batch_norm", "batch_norm"},
    {"_native_batch_norm_legit", "batch_norm"},
    {"_native_batch_norm_legit.no_stats", "batch_norm"},
    {"_native_batch_norm_legit_functional", "batch_norm"},
    {"_native_batch_norm_legit_no_training", "batch_norm"},
    {"_batch_norm_no_update", "batch_norm"},
    {"_scaled_dot_product_flash_attention_for_cpu", "scaled_dot_product_attention"},
    {"_scaled_dot_product_flash_attention", "scaled_dot_product_attention"},
    {"_scaled_dot_product_efficient_attention", "scaled_dot_product_attention", "attn_bias", "attn_mask"},
    {"_scaled_dot_product_cudnn_attention", "scaled_dot_product_attention", "attn_bias", "attn_mask"},
    {"_scaled_dot_product_fused_attention_overrideable", "scaled_dot_product_attention", "attn_bias", "attn_mask"},
    {"_scaled_dot_product_attention_math", "scaled_dot_product_attention"},
    {"cudnn_batch_norm", "batch_norm", "epsilon", "eps"},
    {"miopen_batch_norm", "batch_norm", "epsilon", "eps"},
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
      arguments.emplace(argument.name(), argument.name().starts_with("running") ? builder.constant({})
                                         : argument.name() == "momentum"
                                             ? builder.constant(0.0)
                                             : builder.constant(argument.name() != "training"));
    }
  }
  return builder.op(name, std::move(arguments));
}

bool is_constant(const GraphBuilder& builder, ValueId value, const c10::IValue& expected) {
  return builder.known(value) != nullptr && equal_values(*builder.known(value), expected);
}

// The view ops whose form with "_copy", such as view_copy, gives one tensor. It is stored as the view and a clone.
constexpr std::string_view copied_views =
    "alias detach diagonal expand narrow permute select slice squeeze t transpose unfold unsqueeze view "
    "view_as_complex "
    "view_as_real";

// Embedding's max_norm shortens each row of the table as it is looked up. Done for all rows at once, it is done for
// good.
bool renormalise_table(GraphBuilder& builder, const NamedValues& arguments) {
  const auto* table = builder.stored_tensor(arguments.at("self"));
  const auto* limit = builder.known(arguments.at("max_norm"));
  const auto* power = builder.known(arguments.at("norm_type"));
  if (table == nullptr || limit == nullptr || power == nullptr || table->named.value.dim() != 2) {
    return false;
  }
  if (const auto rows = table->named.value.detach();
      rows.norm(scalar_of(*power), 1).max().item<double>() > scalar_of(*limit).toDouble() * (1 + 1e-6)) {
    rows.renorm_(scalar_of(*power), 0, scalar_of(*limit));
    builder.warn(
        text("'{}' has rows that are longer than its max_norm, and all of them were shortened, as PyTorch does for "
             "those that it looks up",
             table->named.name));
  }
  return true;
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
  if (const auto view = std::string(op).erase(base.size() - std::min<std::size_t>(5, base.size()), 5);
      base.ends_with("_copy") && is_one_of(base_name(view), copied_views)) {
    return Values{builder.op("clone", {{"self", builder.op(view, arguments)}})};
  }
  if (is_one_of(base, "_embedding_bag _embedding_bag_forward_only")) {
    auto usual = arguments;
    if (is_constant(builder, usual.at("padding_idx"), -1)) {
      usual["padding_idx"] = builder.constant({});
    }
    return builder.aten("aten::embedding_bag.padding_idx", std::move(usual), 4);
  }
  if (op == "_linalg_slogdet") {
    return builder.aten("aten::linalg_slogdet", {{"A", arguments.at("A")}}, 2);
  }
  if (op == "_linalg_eigh") {
    return builder.aten("aten::linalg_eigh", {{"self", arguments.at("A")}, {"UPLO", arguments.at("UPLO")}}, 2);
  }
  if (op == "_linalg_svd") {
    return builder.aten("aten::linalg_svd",
                        {{"A", arguments.at("A")}, {"full_matrices", arguments.at("full_matrices")}}, 3);
  }
  if (base.starts_with("rrelu_with_noise") && is_constant(builder, arguments.at("training"), false)) {
    const auto sum = builder.builtin("add", {arguments.at("lower"), arguments.at("upper")});
    const auto slope = builder.builtin("div", {sum, builder.constant(2)});
    return Values{builder.op(base.ends_with('_') ? "leaky_relu_" : "leaky_relu",
                             {{"self", arguments.at("self")}, {"negative_slope", slope}})};
  }
  if (op == "embedding_renorm_" && renormalise_table(builder, arguments)) {
    return Values{arguments.at("self")};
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
  if (is_one_of(base,
                "_assert_async _assert_tensor_metadata _linalg_check_errors sym_constrain_range "
                "sym_constrain_range_for_size")) {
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
  auto plain = plain_form(builder, name, arguments);
  return plain ? plain : expand_fused_attention(builder, op, arguments);
}

}  // namespace laplace::detail
