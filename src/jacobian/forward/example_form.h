#pragma once

#include <optional>
#include <string>
#include <vector>

#include "jacobian/forward/output_form.h"

namespace laplace::detail {

/// How one labelled example is made of items, each of which is one input to the network. This base class is the usual
/// case, in which an example is a single item. A likelihood that compares several items derives from it.
class ExampleForm {
 public:
  constexpr ExampleForm() = default;
  ExampleForm(const ExampleForm&) = delete;
  ExampleForm& operator=(const ExampleForm&) = delete;
  virtual ~ExampleForm() = default;

  /// Splits a batch of examples into the batches of items that the network runs on. Throws invalid_data.
  [[nodiscard]] virtual std::vector<Tensors> split(const Tensors& examples) const { return {examples}; }
  /// Undoes `split`.
  [[nodiscard]] virtual Tensors join_inputs(const std::vector<Tensors>& items) const { return items.front(); }
  /// The examples' output, from the network's output for each batch of items. Throws invalid_data.
  [[nodiscard]] virtual Tensor join_outputs(const Tensors& outputs) const { return outputs.front(); }
  /// The form of what join_outputs gives, when the network's own output has the form `of_items`.
  [[nodiscard]] virtual const OutputForm& output_form(const OutputForm& of_items) const {
    return of_items;  // NOLINT(bugprone-return-const-ref-from-parameter): a temporary is refused below
  }
  void output_form(OutputForm&& temporary) const = delete;

  /// The shape of an item within an example of this shape, or nothing if no example can have it.
  [[nodiscard]] virtual std::optional<at::IntArrayRef> item_shape(at::IntArrayRef example) const { return example; }
  /// Why a network whose output for one item has this shape cannot be used, or nothing if it can.
  [[nodiscard]] virtual std::optional<std::string> output_fault(at::IntArrayRef /*shape*/) const { return {}; }
};

inline const ExampleForm single_items;

}  // namespace laplace::detail
