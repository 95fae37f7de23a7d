#pragma once

#include "likelihood/loss.h"

namespace laplace::detail {

/// Independent labels, each from its own logit.
extern const Loss binary_cross_entropy;

}  // namespace laplace::detail
