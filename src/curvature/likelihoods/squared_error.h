#pragma once

#include "curvature/likelihoods/loss.h"

namespace laplace::detail {

/// Numbers under Gaussian noise.
extern const Loss squared_error;

}  // namespace laplace::detail
