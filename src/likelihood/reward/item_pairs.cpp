#include "likelihood/reward/item_pairs.h"

#include <c10/util/accumulate.h>

#include "core/text.h"

namespace laplace::detail {
namespace {

class ItemPairs : public ExampleForm {
 public:
  [[nodiscard]] std::vector<Tensors> split(const Tensors& examples) const override {
    std::vector<Tensors> sides(2);
    for (const auto& input : examples) {
      if (!item_shape(input.sizes().slice(1))) {
        fail(ErrorCode::invalid_data,
             "each example has the shape {}, but the reward likelihood learns from pairs of items; give inputs of the "
             "shape [N, 2, ...]",
             shape_text(input.sizes().slice(1)));
      }
      sides[0].push_back(input.select(1, 0));
      sides[1].push_back(input.select(1, 1));
    }
    return sides;
  }

  [[nodiscard]] Tensors join_inputs(const std::vector<Tensors>& items) const override {
    Tensors pairs;
    for (std::size_t i = 0; i < items[0].size(); ++i) {
      pairs.push_back(at::stack({items[0][i], items[1][i]}, 1));
    }
    return pairs;
  }

  [[nodiscard]] Tensor join_outputs(const Tensors& outputs) const override {
    for (const auto& scores : outputs) {
      if (const auto fault = output_fault(scores.sizes().slice(1))) {
        fail(ErrorCode::invalid_data, "{}", *fault);
      }
    }
    return at::stack({outputs[0].flatten(0), outputs[1].flatten(0)}, 1);
  }

  [[nodiscard]] const OutputForm& output_form(const OutputForm& /*of_items*/) const override {
    static constexpr OutputForm two_classes{.rank = 2, .class_axis = 1, .classes = 2};
    return two_classes;
  }

  [[nodiscard]] std::optional<at::IntArrayRef> item_shape(at::IntArrayRef example) const override {
    return !example.empty() && example[0] == 2 ? std::optional(example.slice(1)) : std::nullopt;
  }

  [[nodiscard]] std::optional<std::string> output_fault(at::IntArrayRef shape) const override {
    if (c10::multiply_integers(shape) == 1) {
      return std::nullopt;
    }
    return text(
        "the network gives each item an output of the shape {}, and the reward likelihood needs one score; make it "
        "take one item and return one value",
        shape_text(shape));
  }
};

}  // namespace

const ExampleForm& item_pairs() {
  static const ItemPairs form;
  return form;
}

}  // namespace laplace::detail
