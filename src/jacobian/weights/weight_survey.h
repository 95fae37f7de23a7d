#pragma once

#include <cstddef>
#include <vector>

#include "core/notes.h"
#include "jacobian/audit/audit.h"
#include "jacobian/forward/runner.h"
#include "jacobian/weights/choice.h"
#include "jacobian/weights/selection.h"

/// Trial runs on the first rows of a fit's data, which find how the network uses the chosen weights.
namespace laplace::detail {

/// What earlier attempts at a fit found on later rows. The restarted fit allows for it from its first row.
struct Hindsight {
  Precautions precautions{};
  std::vector<LaterUses> later_uses{};
  std::vector<std::string> causes{};  ///< Why the precautions are needed: each AuditFailure::cause.
};

/// Runs the network on `inputs` to see how it uses the `chosen` weights, and cuts them into parameter blocks (parameter
/// blocks) to match. The factored gradients are checked against plain autograd on one row, and a parameter that differs
/// gets Treatment::dense. `last_layer` is Ending::parameters.
Selection survey_weights(const Runner& runner, const std::vector<Chosen>& chosen,
                         const std::vector<std::size_t>& last_layer, const Tensors& inputs, const Hindsight& hindsight,
                         Notes& notes);

/// Warns of outputs that stay the same for `inputs` when the chosen weights are perturbed, and so get no variance.
void check_reach(const Runner& runner, const Selection& selection, const Tensors& inputs, Notes& notes);

}  // namespace laplace::detail
