#include "jacobian/hooks/recurrence.h"

#include <ATen/ops/addmm.h>
#include <ATen/ops/linear.h>

#include <algorithm>
#include <span>

namespace laplace::detail {
namespace {

using Cell = Recurrence::Cell;

constexpr std::size_t weights_per_direction = 4;

/// The states after one step. A GRU has the sums from the input and from the state apart; the others have one `sums`.
Tensors next_states(Cell cell, const Tensor& sums, const Tensor& from_state, const Tensors& states) {
  if (cell == Cell::lstm) {
    const auto gates = sums.unsafe_chunk(4, 1);
    const auto memory = (gates[1].sigmoid() * states[1]).addcmul_(gates[0].sigmoid(), gates[2].tanh());
    return {gates[3].sigmoid() * memory.tanh(), memory};
  }
  if (cell == Cell::gru) {
    const auto fresh = sums.unsafe_chunk(3, 1);
    const auto carried = from_state.unsafe_chunk(3, 1);
    const auto candidate = fresh[2].addcmul((fresh[0] + carried[0]).sigmoid_(), carried[2]).tanh_();
    return {candidate.addcmul((fresh[1] + carried[1]).sigmoid_(), states[0] - candidate)};
  }
  return {cell == Cell::tanh ? sums.tanh() : sums.relu()};
}

/// Runs one direction of one layer over `input` [steps, examples, width], and leaves the last `states`.
Tensor run_direction(Cell cell, const Tensor& input, std::span<const Tensor> weights, bool backwards, Tensors& states,
                     const Recurrence::Hooks& hooks) {
  const auto value = [&](std::size_t i) { return weights[i].defined() ? hooks.value_of(weights[i]) : Tensor(); };
  const auto from_input = at::linear(input, value(0), value(2));
  const auto state_bias = value(3);
  const auto plus_state_bias = [&](const Tensor& sums) { return state_bias.defined() ? sums + state_bias : sums; };
  const bool has_two_sums = cell == Cell::gru;
  const auto [input_sums, input_mark] = hooks.mark(has_two_sums ? from_input : plus_state_bias(from_input));
  const auto [state_sums, state_mark] =
      has_two_sums ? hooks.mark(plus_state_bias(at::zeros_like(from_input))) : std::pair(input_sums, input_mark);

  const auto state_weight = value(1).t();
  const auto starts = state_sums.unbind(0);
  const auto fresh = has_two_sums ? input_sums.unbind(0) : Tensors();
  Tensors before(starts.size());
  Tensors after(starts.size());
  for (std::size_t done = 0; done < starts.size(); ++done) {
    const auto step = backwards ? starts.size() - 1 - done : done;
    before[step] = states[0];
    const auto sums = at::addmm(starts[step], states[0], state_weight);
    states = next_states(cell, has_two_sums ? fresh[step] : sums, sums, states);
    after[step] = states[0];
  }
  hooks.add_use(weights[0], input, input_mark);
  hooks.add_use(weights[1], at::stack(before), state_mark);
  hooks.add_use(weights[2], {}, input_mark);
  hooks.add_use(weights[3], {}, state_mark);
  return at::stack(after);
}

}  // namespace

std::optional<Recurrence> Recurrence::of(const OpCall& call) {
  const std::string_view name = call.op.operator_name().name;
  const auto& start = call.argument("hx");
  Recurrence layer{.cell = name.starts_with("aten::lstm")       ? Cell::lstm
                           : name.starts_with("aten::gru")      ? Cell::gru
                           : name.starts_with("aten::rnn_tanh") ? Cell::tanh
                                                                : Cell::relu,
                   .input = call.tensor(0),
                   .states = start.isTensor() ? Tensors{start.toTensor()} : start.toTensorVector(),
                   .is_one_step = name.ends_with("_cell")};
  if (layer.is_one_step) {
    for (std::size_t i = 0; i < weights_per_direction; ++i) {
      layer.weights.push_back(call.tensor(2 + i));
    }
    return layer.input.dim() == 2 ? std::optional(layer) : std::nullopt;
  }
  const bool has_dropout = call.argument("train").toBool() && call.argument("dropout").toDouble() > 0;
  const bool has_projection = layer.states.front().sizes() != layer.states.back().sizes();
  if (layer.input.dim() != 3 || layer.input.numel() == 0 || has_dropout || has_projection) {
    return std::nullopt;
  }
  for (const auto& weight : call.argument("params").toTensorVector()) {
    layer.weights.push_back(weight);
    if (!call.argument("has_biases").toBool() && layer.weights.size() % weights_per_direction == 2) {
      layer.weights.resize(layer.weights.size() + 2);
    }
  }
  layer.directions = call.argument("bidirectional").toBool() ? 2 : 1;
  layer.batch_first = call.argument("batch_first").toBool();
  const auto runs = call.argument("num_layers").toInt() * layer.directions;
  return layer.weights.size() == runs * weights_per_direction ? std::optional(layer) : std::nullopt;
}

Tensors Recurrence::unroll(const Hooks& hooks) const {
  if (is_one_step) {
    auto last = states;
    run_direction(cell, input.unsqueeze(0), weights, /*backwards=*/false, last, hooks);
    return last;
  }
  auto values = batch_first ? input.transpose(0, 1) : input;
  std::vector<Tensors> last_states(states.size());
  Tensors outputs;
  for (std::size_t run = 0; run < weights.size() / weights_per_direction; ++run) {
    Tensors own;
    for (const auto& state : states) {
      own.push_back(state[run]);
    }
    outputs.push_back(run_direction(cell, values,
                                    std::span(weights).subspan(run * weights_per_direction, weights_per_direction),
                                    /*backwards=*/!outputs.empty(), own, hooks));
    for (std::size_t i = 0; i < own.size(); ++i) {
      last_states[i].push_back(own[i]);
    }
    if (std::ssize(outputs) == directions) {
      values = join(std::exchange(outputs, {}), 2);
    }
  }
  Tensors results{batch_first ? values.transpose(0, 1) : values};
  for (const auto& state : last_states) {
    results.push_back(at::stack(state));
  }
  return results;
}

}  // namespace laplace::detail
