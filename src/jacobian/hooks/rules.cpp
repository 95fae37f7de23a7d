#include "jacobian/hooks/rules.h"

#include <utility>

namespace laplace::detail {
namespace {

bool is_one(const c10::IValue& value) {
  return value.isNone() || value.toScalar().toDouble() == 1;
}

class Matcher {
 public:
  Matcher(const OpCall& call, const ParameterTable& parameters, const std::function<bool(std::size_t)>& wanted)
      : call_(call), parameters_(parameters), wanted_(wanted) {}

  std::vector<Use> match() && {
    switch (call_.kind) {
      case OpKind::linear:
        if (call_.tensor(1).dim() == 2) {
          weight(1, call_.tensor(1), call_.tensor(0), -1);
          bias(2, call_.tensor(1).size(0), -1);
        }
        break;
      case OpKind::addmm:
        if (is_one(call_.argument("alpha")) && is_one(call_.argument("beta")) && call_.tensor(2).dim() == 2) {
          weight(2, call_.tensor(2).t(), call_.tensor(1), -1);
          bias(0, call_.tensor(2).size(1), -1);
        }
        break;
      case OpKind::matmul:
        matmul();
        break;
      case OpKind::convolution:
        convolution();
        break;
      case OpKind::embedding:
        embedding();
        break;
      case OpKind::add:
      case OpKind::subtract:
      case OpKind::multiply:
        arithmetic();
        break;
      case OpKind::prelu:
        elementwise(1, channel_padding(), [&] { return call_.tensor(0).clamp_max(0); });
        break;
      case OpKind::channel_norm:
      case OpKind::trailing_norm:
        norm();
        break;
      default:
        break;
    }
    return std::move(uses_);
  }

 private:
  void keep(Use use, const std::optional<Range>& range) {
    if (range && wanted_(range->parameter)) {
      use.range = *range;
      uses_.push_back(std::move(use));
    }
  }

  /// `matrix` is the argument, seen as [outputs, inputs].
  void weight(std::size_t place, const Tensor& matrix, const Tensor& input, std::int64_t axis) {
    const auto straight = parameters_.range_of(matrix);
    if (input.layout() == at::kStrided) {
      keep({.rule = Rule::linear,
            .argument = place,
            .input = input,
            .feature_axis = axis,
            .features = matrix.size(0),
            .transposed = !straight},
           straight ? straight : parameters_.range_of(matrix.t()));
    }
  }

  void bias(std::size_t place, std::int64_t features, std::int64_t axis) {
    if (const auto values = call_.tensor(place); values.defined() && values.dim() == 1 && values.size(0) == features) {
      keep({.rule = Rule::bias, .argument = place, .feature_axis = axis, .features = features},
           parameters_.range_of(values));
    }
  }

  void matmul() {
    const auto left = call_.tensor(0);
    const auto right = call_.tensor(1);
    if (right.dim() == 2 && !parameters_.find(left)) {
      weight(1, right.t(), left, -1);
    } else if (left.dim() == 2 && right.dim() >= 2 && !parameters_.find(right)) {
      weight(0, left, right, -2);
    }
  }

  void convolution() {
    const auto input = call_.tensor(0);
    const auto kernel = call_.tensor(1);
    if (input.dim() != kernel.dim() || input.dim() < 3) {
      return;
    }
    Use use{.rule = Rule::convolution,
            .argument = 1,
            .input = input,
            .feature_axis = 1 - input.dim(),
            .convolution = convolution_of(call_, kernel)};
    use.features = use.convolution.transposed ? kernel.size(1) * use.convolution.groups : kernel.size(0);
    keep(use, parameters_.range_of(kernel));
    if (use.is_matrix()) {
      bias(2, use.features, use.feature_axis);
    } else {
      elementwise(2, channel_padding());
    }
  }

  void embedding() {
    const auto table = call_.tensor(0);
    if (table.dim() == 2) {
      keep({.rule = Rule::embedding,
            .argument = 0,
            .input = call_.tensor(1),
            .features = table.size(1),
            .padding_index = call_.argument("padding_idx").toInt()},
           parameters_.range_of(table));
    }
  }

  void arithmetic() {
    if (!call_.tensor(0).defined() || !call_.tensor(1).defined()) {
      return;
    }
    for (std::size_t place = 0; place < 2; ++place) {
      if (call_.kind == OpKind::multiply) {
        elementwise(place, 0, [&] { return call_.tensor(1 - place); });
      } else if (elementwise(place, 0) && place == 1) {
        uses_.back().scale = call_.argument("alpha").toScalar().toDouble() * (call_.kind == OpKind::add ? 1 : -1);
      }
    }
  }

  void norm() {
    const auto gain = call_.position("weight");
    const auto shift = call_.position("bias");
    const auto padding = call_.kind == OpKind::channel_norm ? channel_padding() : 0;
    if (shift) {
      elementwise(*shift, padding);
    }
    if (gain && has_fixed_statistics()) {
      if (elementwise(*gain, padding, [&] { return call_.tensor(0); })) {
        uses_.back().centre = call_.argument("running_mean").toTensor().detach();
        uses_.back().spread =
            (call_.argument("running_var").toTensor().detach() + call_.argument("eps").toDouble()).sqrt();
      }
    } else if (gain) {
      elementwise(*gain, padding, [&] {
        auto plain = call_.stack;
        plain[*gain] = plain[shift.value_or(*gain)] = c10::IValue();
        call_.op.callBoxed(plain);
        return plain[0].toTensor();
      });
    }
  }

  /// Whether the norm uses running statistics, so that it need not run a second time to show what its gain multiplies.
  /// False in half precision, where that shortcut would cancel too much.
  [[nodiscard]] bool has_fixed_statistics() const {
    const auto& variance = call_.argument("running_var");
    return call_.is_pointwise(0) && variance.isTensor() && variance.toTensor().defined() &&
           call_.tensor(0).element_size() >= 4;
  }

  /// The axes that follow the channels.
  [[nodiscard]] std::int64_t channel_padding() const { return std::max<std::int64_t>(0, call_.tensor(0).dim() - 2); }

  bool elementwise(std::size_t place, std::int64_t padding, const std::function<Tensor()>& factor = {}) {
    auto use = broadcast_use(call_.tensor(place), parameters_);
    if (!use || !wanted_(use->range.parameter)) {
      return false;
    }
    use->argument = place;
    use->broadcast.insert(use->broadcast.end(), padding, 1);
    use->input = factor ? factor() : Tensor();
    uses_.push_back(*std::move(use));
    return true;
  }

  const OpCall& call_;
  const ParameterTable& parameters_;
  const std::function<bool(std::size_t)>& wanted_;
  std::vector<Use> uses_;
};

}  // namespace

std::vector<Use> match_rules(const OpCall& call, const ParameterTable& parameters,
                             const std::function<bool(std::size_t)>& wanted) {
  bool is_complex = false;
  call.for_each_tensor([&](std::size_t /*place*/, const Tensor& tensor) { is_complex |= tensor.is_complex(); });
  return is_complex ? std::vector<Use>() : Matcher(call, parameters, wanted).match();
}

std::optional<Use> broadcast_use(const Tensor& tensor, const ParameterTable& parameters) {
  if (!parameters.find(tensor)) {
    return std::nullopt;
  }
  auto distinct = tensor;
  for (std::int64_t axis = 0; axis < tensor.dim(); ++axis) {
    if (tensor.stride(axis) == 0 && tensor.size(axis) > 1) {
      distinct = distinct.narrow(axis, 0, 1);
    }
  }
  const auto range = parameters.range_of(distinct);
  return range ? std::optional(Use{.range = *range, .broadcast = distinct.sizes().vec()}) : std::nullopt;
}

}  // namespace laplace::detail
