#include "jacobian/hooks/layer_hooks.h"

#include <ATen/ExpandUtils.h>
#include <ATen/ops/_unsafe_view.h>
#include <c10/core/GradMode.h>

#include <algorithm>

#include "jacobian/forward/fast_convolution.h"
#include "jacobian/forward/max_pool.h"
#include "jacobian/hooks/recurrence.h"

namespace laplace::detail {
namespace {

/// The value without its history. Autograd cannot save a tensor that was made in inference mode.
Tensor constant(const Tensor& tensor) {
  if (tensor.is_inference()) {
    return tensor.clone();
  }
  return tensor.requires_grad() ? tensor.detach() : tensor;
}

bool is_layer_op(OpKind kind) {
  return kind == OpKind::linear || kind == OpKind::addmm || kind == OpKind::matmul || kind == OpKind::convolution;
}

}  // namespace

LayerHooks::LayerHooks(const ParameterTable& parameters, const std::vector<Treatment>& treatments, Options options)
    : parameters_(parameters),
      treatments_(treatments),
      options_(options),
      leaves_(parameters.all().size()),
      keeps_tape_(!options.differentiable && !options.bridges_cuts && parameters.value(0).is_cpu()) {}

void LayerHooks::on_inputs(const Tensors& inputs) {
  examples_ = inputs.front().size(0);
  mask_ = options_.mask_input < 0 ? Tensor() : inputs[options_.mask_input] != 0;
}

bool LayerHooks::run_cut(const OpCall& call) {
  const bool is_step = call.kind == OpKind::rounding;
  if (c10::GradMode::is_enabled() && !is_step && call.kind != OpKind::detach) {
    return false;
  }
  bool cuts = false;
  call.for_each_tensor([&](std::size_t place, const Tensor& tensor) {
    const auto parameter = parameters_.find(tensor);
    cuts |= call.reads_values(place) &&
            (parameter ? treatments_[*parameter] != Treatment::constant : tensor.requires_grad());
  });
  if (cuts && cut_.empty()) {
    cut_ = c10::GradMode::is_enabled() ? call.name() : "no_grad";
  }
  if (!cuts || !options_.bridges_cuts) {
    return false;
  }
  const c10::AutoGradMode with_gradients(true);
  if (call.kind == OpKind::detach) {
    call.stack.resize(1);
  } else if (is_step && !call.overwrites(0)) {
    const auto input = uncovered(call.tensor(0));
    call.run();
    call.stack[0] = call.tensor(0).detach() + (input - input.detach());
  } else {
    run_untaped(call);
  }
  return true;
}

void LayerHooks::run(const OpCall& call) {
  if (run_cut(call)) {
    return;
  }
  if (!keeps_tape_) {
    run_untaped(call);
    return;
  }
  const auto layer_outputs = layer_outputs_.size();
  if (tape_.begin(call, parameters_)) {
    layer_.unread_layer_output.reset();
  } else {
    run_untaped(call);
  }
  tape_.end(call, layer_outputs_.size() > layer_outputs ? std::optional(layer_outputs) : std::nullopt);
}

void LayerHooks::run_untaped(const OpCall& call) {
  bool reads_parameter = false;
  bool writes_parameter = false;
  call.for_each_tensor([&](std::size_t place, const Tensor& tensor) {
    if (parameters_.find(tensor)) {
      reads_parameter |= call.reads_values(place);
      writes_parameter |= call.overwrites(place);
    }
  });
  if (call.kind == OpKind::recurrent && run_recurrent(call)) {
    return;
  }
  if (call.kind == OpKind::add && !lookups_.empty() && c10::GradMode::is_enabled()) {
    repeat_shared_lookups(call);
  }
  if (reads_parameter && !writes_parameter) {
    run_on_parameters(call);
    return;
  }
  protect_saved_inputs(call);
  layer_.unread_layer_output.reset();
  if (options_.differentiable && call.kind == OpKind::attention) {
    run_plain_attention(call);
  } else if (call.kind != OpKind::max_pool || !run_max_pool(call, nullptr)) {
    call.run();
  }
}

bool LayerHooks::run_as_view(const OpCall& call) {
  const auto source = call.tensor(0);
  if (!call.may_return_view() || !parameters_.find(source)) {
    return false;
  }
  if (call.kind == OpKind::detach) {  // a copy is no longer known as the parameter, so no gradient reaches it
    call.stack.assign(1, source.detach().clone());
    return true;
  }
  auto results = call.stack;
  call.op.callBoxed(results);
  // A copy, or a view of another type, is a use like any other.
  const auto first =
      results[0].isTensorList() && !results[0].toListRef().empty() ? results[0].toListRef()[0] : results[0];
  if (first.isTensor() && !parameters_.find(first.toTensor())) {
    return false;
  }
  call.stack = std::move(results);
  return true;
}

void LayerHooks::run_on_parameters(const OpCall& call) {
  if (run_as_view(call)) {
    return;
  }
  const bool with_gradient = c10::GradMode::is_enabled();
  auto uses = match_rules(call, parameters_, [&](std::size_t parameter) {
    return with_gradient && treatments_[parameter] == Treatment::factored;
  });
  const bool is_bias = adds_layer_bias(call, uses);
  const bool in_place = call.overwrites(0);
  const auto first_use = uses_.size();
  for (auto& use : uses) {
    if (use.input.defined() && (!options_.differentiable || parameters_.find(use.input))) {
      use.input = use.input.detach();
    }
    uses_.push_back(use);
  }
  const auto end_use = uses_.size();
  protect_saved_inputs(call);

  call.replace_tensors([&](std::size_t place, const Tensor& tensor) {
    if (std::ranges::count(uses, place, &Use::argument) == 0 && call.reads_values(place)) {
      return uncovered(tensor);
    }
    return parameters_.find(tensor) ? constant(tensor) : tensor;
  });
  if (options_.stock_kernels || !run_fast_convolution(call)) {
    call.run();
  }

  // A bias that is added in place, at once, has its layer's cotangent.
  auto layer_output = is_bias && in_place ? layer_.unread_layer_output : std::nullopt;
  layer_.unread_layer_output.reset();
  if (uses.empty()) {
    return;
  }
  if (!layer_output) {
    call.stack[0] = add_layer_output(call.tensor(0), in_place);
    layer_output = layer_outputs_.size() - 1;
  }
  for (auto i = first_use; i < end_use; ++i) {
    uses_[i].layer_output = *layer_output;
  }
  auto& use = uses_[first_use];
  if (use.rule == Rule::embedding) {
    lookups_.push_back({.output = call.tensor(0), .version = version_of(call.tensor(0)), .use = first_use});
  }
  if (is_bias) {
    use.rule = Rule::bias;
    use.features = use.range.size;
  } else if (is_layer_op(call.kind) && (use.is_matrix() || use.rule == Rule::bias)) {
    layer_ = {.feature_axis = use.feature_axis, .first_use = first_use, .unread_layer_output = layer_output};
  } else {
    return;
  }
  layer_.output = call.tensor(0);
  layer_.version = version_of(layer_.output);
  layer_.end_use = is_bias && layer_.end_use != first_use ? 0 : end_use;
}

Tensor LayerHooks::uncovered(const Tensor& tensor) {
  const auto parameter = parameters_.find(tensor);
  if (!parameter) {
    return tensor;
  }
  const bool is_needed = c10::GradMode::is_enabled() && treatments_[*parameter] != Treatment::constant;
  return is_needed ? stand_in(tensor, *parameter) : constant(tensor);
}

bool LayerHooks::run_recurrent(const OpCall& call) {
  const auto covered_range = [&](const Tensor& tensor) {
    const auto range = tensor.defined() ? parameters_.range_of(tensor) : std::nullopt;
    return range && treatments_[range->parameter] == Treatment::factored ? range : std::nullopt;
  };
  auto layer = Recurrence::of(call);
  if (!layer || !c10::GradMode::is_enabled() ||
      std::ranges::none_of(layer->weights, [&](const Tensor& weight) { return covered_range(weight).has_value(); })) {
    return false;
  }
  keeps_tape_ = false;  // it knows only layer outputs that are results
  layer_.unread_layer_output.reset();
  const Flow::Anchor anchor{.kind = Flow::Anchor::Kind::steps,
                            .operand = layer->input,
                            .axis = layer->batch_first || layer->is_one_step ? 0 : 1};
  layer->input = uncovered(layer->input);
  for (auto& state : layer->states) {
    state = uncovered(state);
  }
  const auto value_of = [&](const Tensor& weight) {
    return covered_range(weight) ? constant(weight) : uncovered(weight);
  };
  const auto mark = [&](const Tensor& sums) {
    constexpr std::int64_t kept_for_each_gate = 3;
    constexpr std::int64_t ops_for_each_step = 12;
    count_inner_ops(ops_for_each_step * sums.size(0), kept_for_each_gate * sums.numel() * sums.element_size());
    auto marked = add_layer_output(sums, /*in_place=*/false, anchor);
    return std::pair(marked, layer_outputs_.size() - 1);
  };
  const auto add_use = [&](const Tensor& weight, const Tensor& input, std::size_t layer_output) {
    if (const auto range = covered_range(weight)) {
      uses_.push_back({.rule = input.defined() ? Rule::linear : Rule::bias,
                       .range = *range,
                       .layer_output = layer_output,
                       .input = input.defined() && !options_.differentiable ? input.detach() : input,
                       .features = weight.size(0),
                       .is_recurrent = true});
    }
  };
  const auto results = layer->unroll({.value_of = value_of, .mark = mark, .add_use = add_use});
  call.stack.assign(results.begin(), results.end());
  return true;
}

/// A table of positions is read once for the whole batch, and the cotangent at that lookup is a sum over the examples.
/// So where the result is added to the batch, each example gets a copy, and the copies are the layer output.
void LayerHooks::repeat_shared_lookups(const OpCall& call) {
  for (const std::size_t place : {0, 1}) {
    const auto operand = call.tensor(place);
    const auto other = call.tensor(1 - place);
    const auto lookup = std::ranges::find_if(lookups_, [&](const Lookup& one) {
      return share_memory(one.output, operand) && version_of(operand) == one.version && one.output.is_contiguous();
    });
    if (lookup == lookups_.end() || !other.defined() || !operand.requires_grad() || call.overwrites(place)) {
      continue;
    }
    const auto shape = at::infer_size(operand.sizes(), other.sizes());
    auto strides = operand.expand(shape).strides().vec();
    std::size_t axis = 0;
    while (axis < shape.size() && (shape[axis] != examples_ || strides[axis] != 0)) {
      ++axis;
    }
    if (examples_ == 1 || axis == shape.size()) {
      continue;
    }
    const auto for_each_example = [&](const Tensor& values) {
      auto sizes = values.sizes().vec();
      sizes.insert(sizes.begin(), examples_);
      return values.detach().expand(sizes);
    };
    keeps_tape_ = false;  // it knows only layer outputs that are results
    auto use = uses_[lookup->use];
    use.input = for_each_example(use.input);
    use.layer_output = layer_outputs_.size();
    uses_.push_back(std::move(use));
    const auto copies = add_layer_output(
        for_each_example(lookup->output).contiguous(), /*in_place=*/false,
        {.kind = Flow::Anchor::Kind::repeated, .operand = operand, .axis = static_cast<std::int64_t>(axis)});
    auto sizes = operand.sizes().vec();
    sizes.insert(sizes.begin(), shape.size() - sizes.size(), 1);
    sizes[axis] = examples_;
    strides[axis] = lookup->output.numel();
    call.stack[place] = copies.as_strided(sizes, strides, operand.storage_offset() - lookup->output.storage_offset());
  }
}

bool LayerHooks::adds_layer_bias(const OpCall& call, const std::vector<Use>& uses) const {
  if (call.kind != OpKind::add || uses.size() != 1 || !layer_.output.defined() || layer_.feature_axis != -1) {
    return false;
  }
  const auto& use = uses.front();
  return call.tensor(1 - use.argument).is_same(layer_.output) && version_of(layer_.output) == layer_.version &&
         uses_[layer_.first_use].rule == Rule::linear && layer_.end_use == layer_.first_use + 1 && use.scale == 1 &&
         use.broadcast == Shape{layer_.output.size(-1)} && call.argument("alpha").toScalar().toDouble() == 1;
}

void LayerHooks::protect_saved_inputs(const OpCall& call) {
  if (uses_.empty() || !call.op.schema().is_mutable()) {
    return;
  }
  call.for_each_tensor([&](std::size_t place, const Tensor& tensor) {
    if (call.overwrites(place)) {
      for (auto& use : uses_) {
        use.input = share_memory(use.input, tensor) ? use.input.clone() : use.input;
      }
    }
  });
}

Tensor LayerHooks::stand_in(const Tensor& tensor, std::size_t parameter) {
  // A parameter that is expanded over the batch, such as a class token, keeps its examples apart.
  if (auto use = broadcast_use(tensor, parameters_);
      use && use->range.size < tensor.numel() && treatments_[parameter] == Treatment::factored) {
    keeps_tape_ = false;  // it knows only layer outputs that are results
    use->layer_output = layer_outputs_.size();
    uses_.push_back(*std::move(use));
    return add_layer_output(tensor.detach().clone(at::MemoryFormat::Contiguous), /*in_place=*/false,
                            {.kind = Flow::Anchor::Kind::operand, .operand = tensor});
  }
  auto& leaf = leaves_[parameter];
  if (!leaf.defined()) {
    leaf = constant(parameters_.value(parameter)).detach().requires_grad_();
  }
  return parameters_.same_view(tensor, parameter, leaf);
}

Tensor LayerHooks::add_layer_output(Tensor result, bool in_place, Flow::Anchor anchor) {
  anchor_layer_output(std::move(anchor), result.sizes());
  // Overwriting a view rewrites its history, and the edge would drop out of the graph.
  if (result.is_view() && !in_place) {
    result = result.is_contiguous() ? at::_unsafe_view(result, result.sizes()) : result.clone();
  }
  if (!result.requires_grad()) {  // it must join the graph without becoming a leaf, which cannot be overwritten
    result.add_(at::zeros({}, result.options()).requires_grad_());
  }
  // An op that overwrites a view leaves its trace on the base, where no cotangent of the view's shape passes.
  const auto traced = result.is_view() ? result.clone() : result;
  layer_outputs_.push_back({.edge = edge_of(traced), .shape = result.sizes().vec(), .mask = mask_});
  return result.is_view() ? result.copy_(traced) : result;
}

std::optional<LayerHooks::FinalLayer> LayerHooks::final_layer() const {
  if (!layer_.output.defined() || layer_.end_use <= layer_.first_use || version_of(layer_.output) != layer_.version) {
    return std::nullopt;
  }
  return FinalLayer{.output = layer_.output.movedim(layer_.feature_axis, -1),
                    .uses = std::span(uses_).subspan(layer_.first_use, layer_.end_use - layer_.first_use)};
}

}  // namespace laplace::detail
