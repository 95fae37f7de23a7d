#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "jacobian/forward/output_form.h"
#include "jacobian/tap/tap.h"

namespace laplace::detail {

/// Where the examples are in a site's tensors: index i of `axis` belongs to example (i / inner) % examples.
struct Layout {
  std::int64_t examples = 1;  ///< With 1, everything belongs to the one example.
  std::int64_t axis = 0;
  std::int64_t inner = 1;

  /// `tensor`, shaped like the site up to the axis, with a new first axis for the examples.
  [[nodiscard]] Tensor split(const Tensor& tensor) const;
};

/// The examples cannot lie along an axis that the parameter runs along. The site has `rank` axes.
bool can_hold_examples(const Use& use, std::int64_t axis, std::int64_t rank);

/// Each site's layout, from the trace of a batch of `examples`; nothing for a site where none is proved.
std::vector<std::optional<Layout>> layouts_from(const Flow::Proof& proof, const Tap& tap, std::int64_t examples);

/// Whether the tap's flow proves that term t of the output depends on position t alone at every site that is `reached`.
/// One backward pass then serves all the terms. `output_shape` counts padding rows too, and `layouts` is empty for a
/// single example.
bool proves_local_terms(const Tap& tap, const std::vector<Layout>& layouts, const std::vector<bool>& reached,
                        const OutputForm& form, const Shape& output_shape);

}  // namespace laplace::detail
