// Follows a digit of the output back through the ops that flow.cpp recorded.

#include <c10/util/accumulate.h>

#include <algorithm>

#include "jacobian/flow/flow.h"
#include "model/ops/op_schema.h"

namespace laplace::detail {

class Flow::Tracer {
 public:
  Tracer(const Flow& flow, Digit digit, bool is_of_examples)
      : flow_(flow), count_(digit.count), is_of_examples_(is_of_examples), needs_(flow.owners_.size()) {
    proof_.layer_output_strides.resize(flow.layer_outputs_);
    for (const auto& output : flow.outputs_) {
      require(output, within_axis(output.sizes, digit), flow.steps_.empty() ? nullptr : &flow.steps_.back());
    }
  }

  Proof trace() && {
    std::for_each(flow_.steps_.rbegin(), flow_.steps_.rend(), [&](const Step& step) { pass_back(step); });
    for (const auto& input : flow_.inputs_) {
      const auto& need = needs_[input.memory];
      if (need.is_needed && (need.stride == 0 || need.stride != input.strides.front())) {
        proof_.obstacle = need.lost_at != nullptr ? base_name(need.lost_at->op.schema().name()) : "view";
      }
    }
    return std::move(proof_);
  }

 private:
  using Place = std::optional<AxisDigit>;

  /// What the output needs of one parameter block of memory: at digit i, only the bytes b with (b / stride) % count =
  /// i.
  struct Need {
    bool is_needed = false;
    std::int64_t stride = 0;  ///< 0 if any byte may be needed at any digit.
    const Step* lost_at = nullptr;
  };

  /// Whether the digit of each of the view's values is also that of its bytes, for this stride in bytes.
  [[nodiscard]] bool lines_up(const View& view, AxisDigit place, std::int64_t stride) const {
    if (stride == 0 || view.sizes[place.axis] % (place.inner * count_) != 0) {
      return false;
    }
    const auto period = stride * count_;
    auto reach = (view.offset % period) + ((place.inner - 1) * view.strides[place.axis]);
    for (std::int64_t axis = 0; axis < std::ssize(view.sizes); ++axis) {
      if (axis != place.axis && view.strides[axis] % period != 0) {
        reach += (view.sizes[axis] - 1) * view.strides[axis];
      }
    }
    return reach < stride;
  }

  [[nodiscard]] Place place_in(const View& view, std::int64_t stride) const {
    for (std::int64_t axis = 0; axis < std::ssize(view.sizes) && stride > 0; ++axis) {
      if (const auto own = view.strides[axis]; own > 0 && stride % own == 0) {
        if (const AxisDigit place{.axis = axis, .inner = stride / own}; lines_up(view, place, stride)) {
          return place;
        }
      }
    }
    return std::nullopt;
  }

  static std::int64_t flat_stride(at::IntArrayRef shape, AxisDigit place) {
    return place.inner * c10::multiply_integers(shape.slice(place.axis + 1));
  }

  void require(const View& view, Place place, const Step* step) {
    if (view.memory == constant || c10::multiply_integers(view.sizes) == 0) {
      return;
    }
    auto stride = place ? view.strides[place->axis] * place->inner : 0;
    stride = place && lines_up(view, *place, stride) ? stride : 0;
    if (auto& need = needs_[view.memory]; !need.is_needed) {
      need = {.is_needed = true, .stride = stride, .lost_at = step};
    } else if (need.stride != stride && need.stride != 0) {
      need = {.is_needed = true, .stride = 0, .lost_at = step};
    }
  }

  /// Where a result's digit lies in an operand.
  [[nodiscard]] Place carried(const Step& step, const View& result, AxisDigit place, const View& operand) const {
    if (step.keeps_order) {
      return within_axis(operand.sizes, {.stride = flat_stride(result.sizes, place), .count = count_});
    }
    const auto letter = place.axis < std::ssize(result.letters) ? result.letters[place.axis] : no_letter;
    const auto axis_in = [&](const View& view) {
      return std::ranges::find(view.letters, letter) - view.letters.begin();
    };
    const auto axis = axis_in(operand);
    if (letter == no_letter || axis == std::ssize(operand.letters)) {
      return std::nullopt;
    }
    const auto has_whole_periods = [&](const View& part) {
      return axis_in(part) == std::ssize(part.letters) || part.sizes[axis_in(part)] % (place.inner * count_) == 0;
    };
    if (letter == step.pooled) {
      return AxisDigit{.axis = axis, .inner = place.inner * operand.sizes[axis] / result.sizes[place.axis]};
    }
    const bool is_kept = letter == step.joined ? std::ranges::all_of(step.operands, has_whole_periods)
                                               : operand.sizes[axis] == result.sizes[place.axis];
    return is_kept ? Place({.axis = axis, .inner = place.inner}) : std::nullopt;
  }

  void pass_back(const Step& step) {
    std::vector<Place> places(step.operands.size());
    Place of_result;
    const Step* lost_at = &step;
    bool is_needed = step.results.empty();
    for (const auto& result : step.results) {
      const auto& need = needs_[result.memory];
      if (!need.is_needed) {
        continue;
      }
      const auto place = place_in(result, need.stride);
      of_result = &result == step.results.data() ? place : of_result;
      lost_at = need.stride == 0 && !folds_digit(step) ? need.lost_at : lost_at;
      for (std::size_t i = 0; i < places.size(); ++i) {
        const auto own = place ? carried(step, result, *place, step.operands[i]) : std::nullopt;
        const bool agrees =
            !is_needed || (own && places[i] && own->axis == places[i]->axis && own->inner == places[i]->inner);
        places[i] = agrees ? own : std::nullopt;
      }
      is_needed = true;
    }
    for (std::size_t i = 0; i < places.size() && is_needed; ++i) {
      require(step.operands[i], places[i], lost_at);
      if (is_of_examples_ && places[i] && varies_with_digit(step.operands[i].constant_values, *places[i])) {
        proof_.obstacle = base_name(step.op.schema().name());
      }
    }
    for (const auto& layer_output : step.layer_outputs) {
      const auto of_operand = layer_output.operand < places.size() ? places[layer_output.operand] : std::nullopt;
      proof_.layer_output_strides[layer_output.number] = stride_at(step, layer_output, of_result, of_operand);
    }
  }

  /// A constant that differs between examples, such as positions[:batch_size], makes an output depend on its row's
  /// place.
  [[nodiscard]] bool varies_with_digit(const Tensor& values, AxisDigit place) const {
    if (!values.defined() || values.size(place.axis) % (place.inner * count_) != 0) {
      return false;
    }
    const auto by_digit = values.detach().unflatten(place.axis, {-1, count_, place.inner});
    return !by_digit.slice(place.axis + 1, 1).equal(by_digit.slice(place.axis + 1, 0, -1));
  }

  /// Whether the op looks like the one to blame for a digit that is lost: it takes an axis of that size and gives none.
  [[nodiscard]] bool folds_digit(const Step& step) const {
    const auto has_axis = [&](const View& view) { return std::ranges::count(view.sizes, count_) > 0; };
    return !step.operands.empty() && has_axis(step.operands.front()) && !has_axis(step.results.front());
  }

  [[nodiscard]] static std::int64_t stride_at(const Step& step, const OutputAt& layer_output, Place of_result,
                                              Place of_operand) {
    switch (layer_output.kind) {
      case Anchor::Kind::result:
        return of_result ? flat_stride(layer_output.shape, *of_result) : 0;
      case Anchor::Kind::operand:
        return of_operand ? flat_stride(layer_output.shape, *of_operand) : 0;
      case Anchor::Kind::steps:
        return of_operand && of_operand->axis == layer_output.axis
                   ? flat_stride(layer_output.shape, {1, of_operand->inner})
                   : 0;
      case Anchor::Kind::repeated:
        break;
    }
    if (of_result && of_result->axis == layer_output.axis) {
      return flat_stride(layer_output.shape, {0, of_result->inner});
    }
    if (!of_operand) {
      return 0;
    }
    // Each copy has the order of the lookup's memory. The last axis is the embedding's, with a stride of one value.
    const auto& operand = step.operands[layer_output.operand];
    const bool is_whole = operand.offset == 0 && operand.sizes.back() == layer_output.shape.back() &&
                          operand.strides.back() == std::ranges::min(operand.strides) && operand.strides.back() > 0 &&
                          c10::multiply_integers(operand.sizes) * layer_output.shape.front() ==
                              c10::multiply_integers(layer_output.shape);
    return is_whole ? operand.strides[of_operand->axis] / operand.strides.back() * of_operand->inner : 0;
  }

  const Flow& flow_;
  std::int64_t count_;
  bool is_of_examples_;
  std::vector<Need> needs_;
  Proof proof_;
};

Flow::Proof Flow::trace(Digit digit) const {
  return Tracer(*this, digit, /*is_of_examples=*/false).trace();
}

Flow::Proof Flow::trace_examples(std::int64_t examples) const {
  const Digit digit{.stride = c10::multiply_integers(outputs_.at(0).sizes) / examples, .count = examples};
  return Tracer(*this, digit, /*is_of_examples=*/true).trace();
}

}  // namespace laplace::detail
