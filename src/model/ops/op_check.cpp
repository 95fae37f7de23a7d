#include "model/ops/op_check.h"

#include <ATen/ScalarOps.h>
#include <ATen/ops/convolution.h>
#include <ATen/ops/result_type.h>
#include <c10/core/GradMode.h>
#include <c10/core/impl/LocalDispatchKeySet.h>
#include <c10/util/accumulate.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "core/text.h"
#include "model/ops/observer.h"
#include "model/ops/op_schema.h"

namespace laplace::detail {

class OpCheck::Call {
 public:
  Call(const c10::FunctionSchema& schema, const torch::jit::Stack& arguments)
      : schema_(schema), arguments_(arguments) {}

  /// None if this overload has no such argument.
  const c10::IValue& operator[](std::string_view name) const {
    static const c10::IValue none;
    const auto position = schema_.argumentIndexWithName(name);
    return position ? arguments_[static_cast<std::size_t>(*position)] : none;
  }
  [[nodiscard]] const at::Tensor& tensor(std::string_view name) const { return (*this)[name].toTensor(); }
  /// None, unless the argument is a list.
  [[nodiscard]] c10::ArrayRef<c10::IValue> items(std::string_view name) const {
    return (*this)[name].isList() ? (*this)[name].toListRef() : c10::ArrayRef<c10::IValue>();
  }

 private:
  const c10::FunctionSchema& schema_;
  const torch::jit::Stack& arguments_;
};

namespace {

using CheckedCall = OpCheck::Call;

// A check is no part of the network, so an OpObserver must not see its ops.
c10::impl::ExcludeDispatchKeyGuard unobserved() {
  return c10::impl::ExcludeDispatchKeyGuard(observer_key);
}

// Pooling steps through its padding, and convolutions overflow with it.
void check_padding(const CheckedCall& call) {
  for (const auto* name : {"padding", "dilation"}) {
    for (const auto& size : call.items(name)) {
      TORCH_CHECK(size.toInt() > -(1 << 24) && size.toInt() < 1 << 24, "a ", name, " of ", size.toInt(),
                  " is too large");
    }
  }
}

// An empty result takes no memory, however long the loops over its other axes are.
void check_output_size(const CheckedCall& call) {
  for (const auto& size : call.items("output_size")) {
    TORCH_CHECK(size.toInt() != 0, "the output would be empty");
  }
}

void check_batch_sizes(const CheckedCall& call) {
  const auto guard = unobserved();
  const auto sizes = call.tensor("batch_sizes").contiguous();
  const auto rows = call.tensor("data").size(0);
  const c10::ArrayRef each(sizes.const_data_ptr<std::int64_t>(), static_cast<std::size_t>(sizes.numel()));
  TORCH_CHECK(sizes.dim() == 1 && !each.empty() && each.front() <= rows && each.back() > 0 &&
                  std::is_sorted(each.rbegin(), each.rend()) && c10::sum_integers(each) == rows,
              "the batch sizes are not those of a packed sequence of ", rows, " rows");
}

// A GRU has one tensor of state and three gates, and an LSTM two and four.
std::int64_t gates_of(const CheckedCall& call) {
  return call["hx"].isTensor() ? 3 : 4;
}

// LibTorch 2.10 cuts a product into its gates without counting the pieces.
void check_cell(const CheckedCall& call) {
  const auto& recurrent = call.tensor("w_hh");
  TORCH_CHECK(recurrent.dim() == 2 && recurrent.size(0) == gates_of(call) * recurrent.size(1) &&
                  call.tensor("w_ih").size(0) == recurrent.size(0),
              "the weights do not have ", gates_of(call), " gates for each value of the state");
}

// LibTorch 2.10 cuts a product into its gates without counting the pieces, and oneDNN reads an LSTM's weights by the
// sizes of the input and the state.
void check_recurrent(const CheckedCall& call) {
  const auto gates = gates_of(call);
  const auto state = call["hx"].isTensor() ? std::vector(2, call.tensor("hx")) : call["hx"].toTensorVector();
  const auto weights = call["params"].toTensorVector();
  const std::int64_t directions = call["bidirectional"].toBool() ? 2 : 1;
  const auto cells = state.size() == 2 && state[0].dim() == 3 && state[1].dim() == 3 ? state[0].size(0) : 0;
  const bool is_packed = call["input"].isNone();
  const auto& input = call.tensor(is_packed ? "data" : "input");
  TORCH_CHECK(
      cells > 0 && cells % directions == 0 && cells / directions == call["num_layers"].toInt() &&
          state[0].sizes().slice(0, 2) == state[1].sizes().slice(0, 2) &&
          (is_packed || (input.dim() == 3 && input.size(call["batch_first"].toBool() ? 0 : 1) == state[0].size(1))),
      "the state does not fit the layers and the input");
  const auto output = state[0].size(2);
  const auto hidden = state[1].size(2);
  std::size_t next = 0;
  const auto expect = [&](at::IntArrayRef shape) {
    TORCH_CHECK(next < weights.size() && weights[next].sizes() == shape, "weight ", next, " should have the shape ",
                shape_text(shape));
    ++next;
  };
  for (std::int64_t cell = 0; cell < cells; ++cell) {
    expect({gates * hidden, cell < directions ? input.size(-1) : directions * output});
    expect({gates * hidden, output});
    if (call["has_biases"].toBool()) {
      expect({gates * hidden});
      expect({gates * hidden});
    }
    if (output != hidden) {
      expect({output, hidden});
    }
  }
}

void check_weight_norm(const CheckedCall& call) {
  const auto& direction = call.tensor("v");
  if (const auto axis = call["dim"].toInt(); axis == 0 || axis == direction.dim() - 1) {  // the fused kernel
    TORCH_CHECK(direction.numel() > 0 && call.tensor("g").numel() == direction.size(axis), "the lengths ",
                shape_text(call.tensor("g").sizes()), " do not fit a weight of ", shape_text(direction.sizes()));
  }
}

void check_antialiasing(const CheckedCall& call) {
  for (const auto& [name, axis] : {std::pair("scales_h", 0), std::pair("scales_w", 1)}) {
    if (!call[name].isNone()) {
      const auto scaled = call[name].toDouble() * static_cast<double>(call.tensor("self").size(axis - 2));
      TORCH_CHECK(std::abs(scaled - static_cast<double>(call["output_size"].toIntVector().at(axis))) <= 1, name,
                  " does not give the output's size");
    }
  }
}

void check_bags(const CheckedCall& call) {
  const auto& offsets = call.tensor("offsets");
  TORCH_CHECK(offsets.dim() == 1 && offsets.numel() > 0, "the offsets are not a list of at least one");
  const auto guard = unobserved();
  TORCH_CHECK(!offsets.is_cpu() || offsets.diff().ge(0).all().item<bool>(), "the offsets do not ascend");
}

// Dividing the most negative integer by −1 overflows, which traps in the processor.
void check_truncating_division(const CheckedCall& call) {
  if (!call["rounding_mode"].isString() || call["rounding_mode"].toStringRef() != "trunc") {
    return;
  }
  const auto guard = unobserved();
  const auto& dividend = call.tensor("self");
  const auto divisor =
      call["other"].isTensor() ? call.tensor("other") : c10::scalar_to_tensor(call["other"].toScalar());
  const auto are_whole =
      at::isIntegralType(dividend.scalar_type(), true) && at::isIntegralType(divisor.scalar_type(), true);
  if (are_whole && dividend.is_cpu() && divisor.is_cpu()) {
    const auto holds = [](const at::Tensor& values, at::ScalarType dtype, std::int64_t number) {
      return values.to(dtype).eq(number).any().item<bool>();
    };
    const auto dtype = at::result_type(dividend, divisor) == at::kInt ? at::kInt : at::kLong;
    TORCH_CHECK(!holds(divisor, dtype, -1) || !holds(dividend, dtype, dtype == at::kInt ? INT32_MIN : INT64_MIN),
                "an integer overflowed");
  }
}

void check_attention(const CheckedCall& call) {
  for (const auto* name : {"query", "key", "value"}) {
    TORCH_CHECK(call.tensor(name).dim() < 3 || call.tensor(name).size(-3) > 0, "the ", name, " has no heads");
  }
}

void check_matrix_power(const CheckedCall& call) {
  TORCH_CHECK(call["n"].toInt() != INT64_MIN, "an integer overflowed");
}

void check_not_empty(const CheckedCall& call) {
  TORCH_CHECK(call.tensor("self").numel() > 0, "the input is empty");
}

// as_strided is allowed only on a contiguous tensor, where strides count the tensor's own values, whatever memory lies
// around them.
void check_strides(const CheckedCall& call) {
  const auto& self = call.tensor("self");
  const auto sizes = call.items("size");
  const auto strides = call.items("stride");
  TORCH_CHECK(self.is_contiguous() && sizes.size() == strides.size() &&
                  (call["storage_offset"].isNone() || self.storage_offset() == 0),
              "strides are taken only of a contiguous tensor");
  auto last = call["storage_offset"].isNone() ? 0.0 : static_cast<double>(call["storage_offset"].toInt());
  TORCH_CHECK(last >= 0, "the offset is negative");
  for (std::size_t axis = 0; axis < sizes.size(); ++axis) {
    TORCH_CHECK(sizes[axis].toInt() > 0 && strides[axis].toInt() >= 0, "a size or a stride is too small");
    last += static_cast<double>(sizes[axis].toInt() - 1) * static_cast<double>(strides[axis].toInt());
  }
  TORCH_CHECK(last < static_cast<double>(self.numel()), "the strides reach past the tensor's end");
}

void check_softmax_backward(const CheckedCall& call) {
  TORCH_CHECK(call.tensor("grad_output").sizes() == call.tensor("output").sizes() &&
                  call.tensor("grad_output").dtype() == call.tensor("output").dtype(),
              "the gradient does not have the output's shape and type");
}

void check_pooling_backward(const CheckedCall& call) {
  const auto& gradient = call.tensor("grad_output");
  const auto& input = call.tensor("self");
  TORCH_CHECK(input.dim() >= 3 && input.numel() > 0 && gradient.numel() > 0 && gradient.dim() == input.dim() &&
                  gradient.sizes().slice(0, input.dim() - 2) == input.sizes().slice(0, input.dim() - 2),
              "the gradient does not have the input's images and channels");
  if (call["indices"].isTensor()) {
    const auto guard = unobserved();
    const auto& places = call.tensor("indices");
    TORCH_CHECK(places.sizes() == gradient.sizes() &&
                    places.ge(0).logical_and(places.lt(input.size(-1) * input.size(-2))).all().item<bool>(),
                "the places of the maxima are not in the input");
  }
}

void check_convolution_backward(const CheckedCall& call) {
  const auto guard = unobserved();
  const c10::NoGradGuard no_graph;
  const auto list = [&](std::string_view name) { return call[name].toIntVector(); };
  const auto output =
      at::convolution(call.tensor("input"), call.tensor("weight"), {}, list("stride"), list("padding"),
                      list("dilation"), call["transposed"].toBool(), list("output_padding"), call["groups"].toInt());
  TORCH_CHECK(output.sizes() == call.tensor("grad_output").sizes() && output.numel() > 0 &&
                  call.items("output_mask").size() == 3,
              "the gradient does not have the shape of the convolution's result");
}

void check_embedding_backward(const CheckedCall& call) {
  const auto guard = unobserved();
  const auto& indices = call.tensor("indices");
  TORCH_CHECK(indices.ge(0).logical_and(indices.lt(call["num_weights"].toInt())).all().item<bool>(),
              "an index is outside the table");
}

struct CheckedOps {
  std::string_view names;  // of ops, without an in-place mark; or of an argument that they have
  OpCheck::Rule rule;
};

constexpr auto checks_by_argument = std::to_array<CheckedOps>({
    {"padding", check_padding},
    {"output_size", check_output_size},
    {"batch_sizes", check_batch_sizes},
    {"rounding_mode", check_truncating_division},
});

constexpr auto checks_by_op = std::to_array<CheckedOps>({
    {"gru lstm", check_recurrent},
    {"gru_cell lstm_cell", check_cell},
    {"_weight_norm", check_weight_norm},
    {"_upsample_bicubic2d_aa _upsample_bilinear2d_aa", check_antialiasing},
    {"embedding_bag", check_bags},
    {"scaled_dot_product_attention", check_attention},
    {"matrix_power linalg_matrix_power", check_matrix_power},
    {"pdist", check_not_empty},
    {"as_strided", check_strides},
    {"_log_softmax_backward_data _softmax_backward_data", check_softmax_backward},
    {"_adaptive_avg_pool2d_backward avg_pool2d_backward max_pool2d_with_indices_backward", check_pooling_backward},
    {"convolution_backward", check_convolution_backward},
    {"embedding_dense_backward", check_embedding_backward},
});

}  // namespace

OpCheck::OpCheck(const c10::FunctionSchema& schema) : schema_(&schema) {
  for (const auto& [argument, rule] : checks_by_argument) {
    if (schema.argumentIndexWithName(argument)) {
      rules_.push_back(rule);
    }
  }
  auto name = base_name(schema.name());
  name.remove_suffix(name.ends_with('_') ? 1 : 0);
  for (const auto& [ops, rule] : checks_by_op) {
    if (is_one_of(name, ops)) {
      rules_.push_back(rule);
    }
  }
}

void OpCheck::run(const torch::jit::Stack& arguments) const {
  for (const auto rule : rules_) {
    rule({*schema_, arguments});
  }
}

}  // namespace laplace::detail
