#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "jacobian/forward/output_form.h"
#include "jacobian/hooks/layer_hooks.h"

/// Turns what a Flow proves into what is needed to split the gradients at each layer output by example and by
/// output vector. A network may hold its batch on any axis, or folded into one, as in [length · batch, width].
namespace laplace::detail {

/// Where the examples are in a layer output's tensors: index i of `axis` belongs to example (i / inner) % examples.
struct Layout {
  std::int64_t examples = 1;  ///< With 1, everything belongs to the one example.
  std::int64_t axis = 0;
  std::int64_t inner = 1;

  /// Moves the examples to a new first axis, leaving `axis` shorter by that factor. `tensor` must have the layer
  /// output's sizes up to and including `axis`.
  [[nodiscard]] Tensor split(const Tensor& tensor) const;
};

/// Whether `axis` of the use's layer output, which has `rank` axes, could index examples. An axis that the parameter
/// runs along cannot, and for a convolution only axis 0 can.
bool can_hold_examples(const Use& use, std::int64_t axis, std::int64_t rank);

/// Each layer output's layout, from Flow::trace_examples for a batch of `examples`; nothing for a layer output where
/// none is proved.
std::vector<std::optional<Layout>> layouts_from(const Flow::Proof& proof, const LayerHooks& hooks,
                                                std::int64_t examples);

/// Whether the hooks' flow proves that output vector t depends on position t alone at every layer output that is
/// `reached`. One backward pass then serves all the output vectors (terms). `output_shape` includes the rows that pad
/// the batch. `layouts` has one for each layer output, or is empty for a single example.
bool proves_local_terms(const LayerHooks& hooks, const std::vector<Layout>& layouts, const std::vector<bool>& reached,
                        const OutputForm& form, const Shape& output_shape);

}  // namespace laplace::detail
