#pragma once

#include "likelihood/loss.h"

namespace laplace::detail {

/// One class among many, from their logits.
extern const Loss cross_entropy;

}  // namespace laplace::detail
