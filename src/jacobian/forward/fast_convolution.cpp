#include "jacobian/forward/fast_convolution.h"

#include <ATen/autocast_mode.h>

#include "jacobian/forward/convolution.h"
#include "linalg/linalg.h"

namespace laplace::detail {
namespace {

/// Undefined for the sizes and kinds of convolution that LibTorch's own kernel should run.
Tensor fast_convolution(const OpCall& call, const Tensor& input, const Tensor& weight, const Tensor& bias) {
  // LibTorch's result takes the operands' order in memory, and the network may count on that.
  const auto is_usual = [](const Tensor& x) {
    return x.dim() == 4 && x.suggest_memory_format() == at::MemoryFormat::Contiguous;
  };
  if (!is_usual(input) || !is_usual(weight) || input.size(1) != weight.size(1) || call.argument("padding").isString()) {
    return {};
  }
  const auto convolution = convolution_of(call, weight);
  const auto& [kernel, stride, padding, dilation, groups, transposed] = convolution;
  Shape size;
  for (const int axis : {0, 1}) {
    const auto room = input.size(2 + axis) + (2 * padding[axis]) - ((kernel[axis] - 1) * dilation[axis]) - 1;
    if (transposed || groups != 1 || room < 0 || stride[axis] < 1 || dilation[axis] < 1 || padding[axis] < 0) {
      return {};
    }
    size.push_back((room / stride[axis]) + 1);
  }
  const auto window = window_of(convolution, size);
  return linalg::suits_convolve(input, weight, window) ? linalg::convolve(input, weight, bias, window) : Tensor();
}

}  // namespace

bool run_fast_convolution(const OpCall& call) {
  if (call.kind != OpKind::convolution || at::autocast::is_autocast_enabled(at::kCPU)) {
    return false;
  }
  const auto input = call.tensor(0);
  const auto weight = call.tensor(1);
  const auto bias = call.tensor(2);
  const auto is_plain = [](const Tensor& x) {
    return x.is_cpu() && x.scalar_type() == at::kFloat && x.layout() == at::kStrided && !x.requires_grad() &&
           x.dim() > 0 && x.numel() > 0;
  };
  if (!is_plain(input) || !is_plain(weight) ||
      (bias.defined() && (!is_plain(bias) || bias.dim() != 1 || bias.size(0) != weight.size(0)))) {
    return false;
  }
  const auto result = fast_convolution(call, input, weight, bias);
  if (result.defined()) {
    call.stack.assign(1, result);
  }
  return result.defined();
}

}  // namespace laplace::detail
