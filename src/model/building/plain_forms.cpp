#include <array>

#include "model/building/graph_builder.h"
#include "model/ops/builtins.h"
#include "model/ops/op_schema.h"

namespace laplace::detail {
namespace {

class PlainForms {
 public:
  PlainForms(GraphBuilder& builder, const NamedValues& arguments) : builder_(builder), arguments_(arguments) {}

  // Rows that are sorted by expert, times each expert's own matrix. `offs` has the end of each expert's rows.
  // Every expert gets its product, an empty one too, so that each is a linear layer whatever the first rows are.
  Values grouped_product(const char* rows_name, const char* weights_name) {
    const auto rows = given(rows_name);
    const auto weights = given(weights_name);
    const auto grouped = [&](const Values&) {
      builder_.require(builder_.builtin("eq", {builder_.builtin("dim", {rows}), number(2)}),
                       "a grouped product takes rows and a stack of matrices");
      const auto ends = builder_.builtin("tolist", {given("offs")});
      const auto parts = op("tensor_split.indices", {{"self", rows}, {"indices", ends}});
      const auto products = builder_.builtin("list", {});
      const auto experts = size(weights, 0);
      builder_.loop({experts, number(true)}, [&](const Values& turn) {
        const auto matrix = op("select.int", {{"self", weights}, {"dim", number(0)}, {"index", turn[0]}});
        const auto own = builder_.builtin("getitem", {parts, turn[0]});
        builder_.builtin("append", {products, op("matmul", {{"self", own}, {"other", matrix}})});
        return Values{number(true)};
      });
      const auto joined = op("cat", {{"tensors", products}});
      const auto unrouted = builder_.builtin("sub", {size(rows, 0), size(joined, 0)});
      return Values{op("constant_pad_nd",
                       {{"self", joined}, {"pad", builder_.tuple({number(0), number(0), number(0), unrouted})}})};
    };
    const auto batched = [&](const Values&) { return Values{op("matmul", {{"self", rows}, {"other", weights}})}; };
    return builder_.branch(builder_.builtin("is_none", {given("offs")}), batched, grouped);
  }

  // The functional copy that a decomposed export holds has no derivative in LibTorch.
  Values copy() { return {op("copy_", {{"self", op("clone", {{"self", given("self")}})}, {"src", given("src")}})}; }

  // The result, the mean and the reciprocal of the deviation.
  std::optional<Values> layer_norm() {
    const auto axes = last_axes();
    if (!axes) {
      return {};
    }
    const auto [mean, scale] = statistics(given("input"), *axes, /*keep_axes=*/true);
    return Values{op("layer_norm", arguments_), mean, scale};
  }

  // The gradients of the input, the weight and the bias, as in the two below.
  std::optional<Values> layer_norm_backward() {
    const auto axes = last_axes();
    if (!axes) {
      return {};
    }
    const auto gradient = given("grad_out");
    const auto unit = times(minus(given("input"), given("mean")), given("rstd"));
    const auto summed = [&](ValueId x) {
      return op("sum_to_size", {{"self", x}, {"size", given("normalized_shape")}});
    };
    return Values{through_norm(weighted(gradient, [](ValueId weight) { return weight; }), unit, given("rstd"), *axes),
                  summed(times(gradient, unit)), summed(gradient)};
  }

  Values group_norm() {
    const auto [mean, scale] = statistics(by_group(given("input")), one_axis(2), /*keep_axes=*/false);
    return {op("group_norm", {{"input", given("input")},
                              {"num_groups", given("group")},
                              {"weight", given("weight")},
                              {"bias", given("bias")},
                              {"eps", given("eps")}}),
            mean, scale};
  }

  Values group_norm_backward() {
    const auto column = [&](ValueId x) { return op("unsqueeze", {{"self", x}, {"dim", number(-1)}}); };
    const auto by_channel = [&](ValueId x) { return reshaped(x, given("C")); };
    const auto gradient = by_channel(given("grad_out"));
    const auto scale = column(given("rstd"));
    const auto unit = times(minus(by_group(given("input")), column(given("mean"))), scale);
    const auto pulled = through_norm(by_group(weighted(gradient, column)), unit, scale, one_axis(2));
    const auto summed = [&](ValueId x) {
      return op("sum.dim_IntList", {{"self", x}, {"dim", builder_.tuple({number(0), number(2)})}});
    };
    return {op("reshape_as", {{"self", pulled}, {"other", given("input")}}), summed(times(gradient, by_channel(unit))),
            summed(gradient)};
  }

  // In evaluation mode alone, where the norm is an affine map.
  std::optional<Values> batch_norm_backward() {
    if (const auto* trains = builder_.known(given("train")); trains == nullptr || scalar_of(*trains).toBool()) {
      return {};
    }
    const auto moved = [&](ValueId x, int from, int to) {
      return op("movedim.int", {{"self", x}, {"source", number(from)}, {"destination", number(to)}});
    };
    const auto scale = inverse_root(given("running_var"));
    const auto gradient = moved(given("grad_out"), 1, -1);
    const auto unit = times(minus(moved(given("input"), 1, -1), given("running_mean")), scale);
    const auto summed = [&](ValueId x) {
      return op("sum_to_size", {{"self", x}, {"size", builder_.builtin("sizes", {scale})}});
    };
    return Values{moved(times(weighted(gradient, [](ValueId weight) { return weight; }), scale), -1, 1),
                  summed(times(gradient, unit)), summed(gradient)};
  }

  // `kind` is r2c, c2r or c2c. These forms divide by 1, √n or n, where the public ones name the direction that divides.
  std::optional<Values> fourier(std::string_view kind) {
    const auto* divisor = builder_.known(given("normalization"));
    const auto* axes = builder_.known(given("dim"));
    const auto* flag = kind == "c2r" ? divisor : builder_.known(given(kind == "r2c" ? "onesided" : "forward"));
    if (divisor == nullptr || flag == nullptr || axes == nullptr || axes->toListRef().empty()) {
      return {};
    }
    const bool is_on = kind != "c2r" && scalar_of(*flag).toBool();
    const bool is_inverse = kind != "r2c" && !is_on;
    constexpr std::array norms{"backward", "ortho", "forward"};
    const auto norm = static_cast<std::size_t>(is_inverse ? 2 - divisor->toInt() : divisor->toInt());
    NamedValues arguments{{"self", given("self")}, {"dim", given("dim")}, {"norm", number(norms.at(norm))}};
    if (kind == "c2r") {
      Values sizes(axes->toListRef().size(), number(-1));
      sizes.back() = given("last_dim_size");
      arguments.emplace("s", builder_.tuple(sizes));
    }
    const auto* forward = kind == "r2c" && is_on ? "fft_rfftn" : "fft_fftn";
    return Values{op(kind == "c2r" ? "fft_irfftn" : is_inverse ? "fft_ifftn" : forward, std::move(arguments))};
  }

 private:
  [[nodiscard]] ValueId given(const std::string& name) const { return arguments_.at(name); }
  ValueId number(const c10::IValue& value) { return builder_.constant(value); }
  ValueId op(const std::string& name, NamedValues arguments) { return builder_.op(name, std::move(arguments)); }
  ValueId size(ValueId x, int axis) { return builder_.builtin("size", {x, number(axis)}); }
  ValueId times(ValueId a, ValueId b) { return op("mul.Tensor", {{"self", a}, {"other", b}}); }
  ValueId minus(ValueId a, ValueId b) { return op("sub.Tensor", {{"self", a}, {"other", b}}); }
  ValueId one_axis(int axis) { return builder_.tuple({number(axis)}); }
  ValueId by_group(ValueId x) { return reshaped(x, given("group")); }

  // [examples, `middle`, the rest].
  ValueId reshaped(ValueId x, ValueId middle) {
    return op("reshape", {{"self", x}, {"shape", builder_.tuple({size(x, 0), middle, number(-1)})}});
  }

  ValueId inverse_root(ValueId variance) {
    return op("rsqrt", {{"self", op("add.Scalar", {{"self", variance}, {"other", given("eps")}})}});
  }

  std::optional<ValueId> last_axes() {
    const auto* count = builder_.known(builder_.builtin("len", {given("normalized_shape")}));
    if (count == nullptr) {
      return {};
    }
    Values axes;
    for (auto axis = -std::min(count->toInt(), most_program_axes); axis < 0; ++axis) {
      axes.push_back(number(axis));
    }
    return builder_.tuple(axes);
  }

  std::pair<ValueId, ValueId> statistics(ValueId x, ValueId axes, bool keep_axes) {
    const auto both =
        builder_.aten("aten::var_mean.correction",
                      {{"self", x}, {"dim", axes}, {"correction", number(0)}, {"keepdim", number(keep_axes)}}, 2);
    return {both[1], inverse_root(both[0])};
  }

  // The gradient times the norm's weight, in the shape that `shaped` gives it, if there is a weight.
  ValueId weighted(ValueId gradient, const std::function<ValueId(ValueId)>& shaped) {
    return builder_.branch(
        builder_.builtin("is_none", {given("weight")}), [&](const Values&) { return Values{gradient}; },
        [&](const Values&) { return Values{times(gradient, shaped(given("weight")))}; })[0];
  }

  // From the gradient at u = (x − mean) · scale to that at x: scale · (g − mean(g) − u · mean(g · u)).
  ValueId through_norm(ValueId gradient, ValueId unit, ValueId scale, ValueId axes) {
    const auto mean = [&](ValueId x) {
      return op("mean.dim", {{"self", x}, {"dim", axes}, {"keepdim", number(true)}});
    };
    return times(scale, minus(minus(gradient, mean(gradient)), times(unit, mean(times(gradient, unit)))));
  }

  GraphBuilder& builder_;
  const NamedValues& arguments_;
};

}  // namespace

std::optional<Values> plain_form(GraphBuilder& builder, std::string_view name, const NamedValues& arguments) {
  PlainForms forms(builder, arguments);
  const auto lacks = [&](const char* argument) {
    return !arguments.contains(argument) ||
           (builder.known(arguments.at(argument)) != nullptr && builder.known(arguments.at(argument))->isNone());
  };
  if (name == "transformers::grouped_mm_fallback") {
    return forms.grouped_product("input", "weight");
  }
  if (name == "aten::_grouped_mm" && lacks("bias")) {
    return forms.grouped_product("self", "mat2");
  }
  if (name == "aten::copy") {
    return forms.copy();
  }
  if (name == "aten::native_layer_norm") {
    return forms.layer_norm();
  }
  if (name == "aten::native_layer_norm_backward") {
    return forms.layer_norm_backward();
  }
  if (name == "aten::native_group_norm") {
    return forms.group_norm();
  }
  if (name == "aten::native_group_norm_backward") {
    return forms.group_norm_backward();
  }
  if (name == "aten::native_batch_norm_backward") {
    return forms.batch_norm_backward();
  }
  if (is_one_of(name, "aten::_fft_r2c aten::_fft_c2r aten::_fft_c2c")) {
    return forms.fourier(name.substr(name.size() - 3));
  }
  return {};
}

}  // namespace laplace::detail
