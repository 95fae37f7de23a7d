#pragma once

#include "core/notes.h"
#include "jacobian/forward/runner.h"
#include "jacobian/weights/selection.h"

namespace laplace::detail {

/// Warns of chosen parameters that affect the output for `inputs` along a path that no gradient takes: through detach,
/// no_grad, rounding or a comparison. Such a path adds no variance to predictions. A fit checks this on its first rows.
///
/// `cut` is LayerHooks::cut for `inputs`. Returns the indices of the parameters that the warning names.
std::vector<std::size_t> warn_of_cuts(const Runner& runner, const Selection& selection, const Tensors& inputs,
                                      const std::string& cut, Notes& notes);

}  // namespace laplace::detail
