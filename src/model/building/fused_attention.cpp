#include <limits>

#include "model/building/graph_builder.h"
#include "model/ops/builtins.h"

// nn.MultiheadAttention and nn.TransformerEncoderLayer run as one op each when they are traced under no_grad.
namespace laplace::detail {
namespace {

class FusedAttention {
 public:
  FusedAttention(GraphBuilder& builder, const NamedValues& arguments) : builder_(builder), arguments_(arguments) {}

  // The output, and the attention weights.
  Values multi_head() {
    const auto weights = thirds("qkv_weight");
    const auto biases = thirds("qkv_bias");
    const auto heads = [&](const char* input, std::size_t third) {
      return split_heads(linear(given(input), weights[third], biases[third]), "num_head");
    };
    const auto query = heads("query", 0);
    const auto key = heads("key", 1);
    const auto attention = attention_weights(query, key);
    const auto output = project(op("matmul", {{"self", attention}, {"other", heads("value", 2)}}));
    const auto mean = [&](const Values&) { return Values{op("mean.dim", {{"self", attention}, {"dim", number(1)}})}; };
    return {output, builder_.branch(given("average_attn_weights"), mean, constantly(attention))[0]};
  }

  Values encoder_layer() {
    const auto source = given("src");
    const auto norm_first = [&](const Values&) {
      const auto x = add(source, self_attention(norm(source, "1")));
      return Values{add(x, feed_forward(norm(x, "2")))};
    };
    const auto norm_last = [&](const Values&) {
      const auto x = norm(add(source, self_attention(source)), "1");
      return Values{norm(add(x, feed_forward(x)), "2")};
    };
    return builder_.branch(given("norm_first"), norm_first, norm_last);
  }

 private:
  static GraphBuilder::Body constantly(ValueId value) {
    return [value](const Values&) { return Values{value}; };
  }
  [[nodiscard]] ValueId given(const std::string& name) const { return arguments_.at(name); }
  ValueId number(const c10::IValue& value) { return builder_.constant(value); }
  ValueId op(const std::string& name, NamedValues arguments) { return builder_.op(name, std::move(arguments)); }
  ValueId add(ValueId a, ValueId b) { return op("add.Tensor", {{"self", a}, {"other", b}}); }
  ValueId size(ValueId x, int axis) { return builder_.builtin("size", {x, number(axis)}); }

  ValueId linear(ValueId x, ValueId weight, ValueId bias) {
    return op("linear", {{"input", x}, {"weight", weight}, {"bias", bias}});
  }

  ValueId transpose(ValueId x, int a, int b) {
    return op("transpose.int", {{"self", x}, {"dim0", number(a)}, {"dim1", number(b)}});
  }

  Values chunks(ValueId x, int axis) {
    return builder_.unpack(op("chunk", {{"self", x}, {"chunks", number(3)}, {"dim", number(axis)}}), 3);
  }
  Values thirds(const std::string& name) { return chunks(given(name), 0); }

  // [batch, length, width] to [batch, heads, length, width / heads].
  ValueId split_heads(ValueId x, const std::string& count) {
    const auto sizes = builder_.tuple({given(count), number(-1)});
    return transpose(op("unflatten.int", {{"self", x}, {"dim", number(-1)}, {"sizes", sizes}}), 1, 2);
  }

  ValueId project(ValueId heads) {
    const auto joined = op("flatten.using_ints", {{"self", transpose(heads, 1, 2)}, {"start_dim", number(2)}});
    return linear(joined, given("proj_weight"), given("proj_bias"));
  }

  // The fused kernels take any non-zero entry of a mask to mean "do not attend". Type 1 masks keys: [batch, length].
  ValueId masked(ValueId scores) {
    const auto mask = op("ne.Scalar", {{"self", given("mask")}, {"other", number(0)}});
    const auto over_keys = [&](const Values&) {
      const auto shape = builder_.tuple({size(mask, 0), number(1), number(1), number(-1)});
      return Values{op("reshape", {{"self", mask}, {"shape", shape}})};
    };
    const auto is_padding = builder_.builtin("eq", {given("mask_type"), number(1)});
    return op("masked_fill.Scalar", {{"self", scores},
                                     {"mask", builder_.branch(is_padding, over_keys, constantly(mask))[0]},
                                     {"value", number(-std::numeric_limits<double>::infinity())}});
  }

  ValueId attention_weights(ValueId query, ValueId key) {
    const auto scaled = op("div.Scalar", {{"self", query}, {"other", builder_.builtin("sqrt", {size(query, -1)})}});
    const auto scores = op("matmul", {{"self", scaled}, {"other", transpose(key, -2, -1)}});
    const auto visible = builder_.branch(builder_.builtin("is_none", {given("mask")}), constantly(scores),
                                         [&](const Values&) { return Values{masked(scores)}; });
    return op("softmax.int", {{"self", visible[0]}, {"dim", number(-1)}});
  }

  ValueId self_attention(ValueId x) {
    auto parts = chunks(linear(x, given("qkv_weight"), given("qkv_bias")), -1);
    for (auto& part : parts) {
      part = split_heads(part, "num_heads");
    }
    return project(op("matmul", {{"self", attention_weights(parts[0], parts[1])}, {"other", parts[2]}}));
  }

  ValueId norm(ValueId x, const std::string& which) {
    return op("layer_norm", {{"input", x},
                             {"normalized_shape", builder_.tuple({given("embed_dim")})},
                             {"weight", given("norm_weight_" + which)},
                             {"bias", given("norm_bias_" + which)},
                             {"eps", given("eps")}});
  }

  ValueId feed_forward(ValueId x) {
    const auto hidden = linear(x, given("ffn_weight_1"), given("ffn_bias_1"));
    const auto activation = [&](const char* name) {
      return [this, name, hidden](const Values&) { return Values{op(name, {{"self", hidden}})}; };
    };
    const auto active = builder_.branch(given("use_gelu"), activation("gelu"), activation("relu"))[0];
    return linear(active, given("ffn_weight_2"), given("ffn_bias_2"));
  }

  GraphBuilder& builder_;
  const NamedValues& arguments_;
};

}  // namespace

std::optional<Values> expand_fused_attention(GraphBuilder& builder, std::string_view name,
                                             const NamedValues& arguments) {
  if (name == "_native_multi_head_attention") {
    return FusedAttention(builder, arguments).multi_head();
  }
  if (name == "_transformer_encoder_layer_fwd") {
    return FusedAttention(builder, arguments).encoder_layer();
  }
  return {};
}

}  // namespace laplace::detail
