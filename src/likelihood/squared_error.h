#pragma once

#include "likelihood/loss.h"

namespace laplace::detail {

/// Numbers under Gaussian noise.
extern const Loss squared_error;

}  // namespace laplace::detail
