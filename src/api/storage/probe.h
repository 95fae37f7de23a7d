#pragma once

#include "api/state.h"

/// A few predictions for made-up inputs, by which another host can tell that it reproduces this one.
namespace laplace::detail {

/// Empty if the network takes no made-up input.
Record make_probe(const Session& session);

Verification repeat_probe(const Session& session, const Record& probe);

}  // namespace laplace::detail
