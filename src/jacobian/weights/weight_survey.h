#pragma once

#include <cstddef>
#include <vector>

#include "core/notes.h"
#include "jacobian/audit/audit.h"
#include "jacobian/forward/runner.h"
#include "jacobian/weights/choice.h"
#include "jacobian/weights/selection.h"

namespace laplace::detail {

/// What an earlier attempt at the same fit found on rows after the first.
struct Hindsight {
  Precautions precautions{};
  std::vector<LaterUses> later_uses{};
  std::vector<std::string> causes{};  ///< Of the precautions.
};

/// Sees how the network uses the chosen weights on these rows, and cuts them into pieces. Every factored gradient is
/// held against plain autograd, and a parameter that fails takes the dense path.
Selection survey_weights(const Runner& runner, const std::vector<Chosen>& chosen,
                         const std::vector<std::size_t>& last_layer, const Tensors& inputs, const Hindsight& hindsight,
                         Notes& notes);

/// Warns of outputs that no chosen weight moves on these rows.
void check_reach(const Runner& runner, const Selection& selection, const Tensors& inputs, Notes& notes);

}  // namespace laplace::detail
