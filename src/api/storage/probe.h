#pragma once

#include "api/state.h"

/// The probe is a small prediction for a synthetic input. Saving stores it in the archive, and Laplace::verify repeats
/// it, to show that another host computes the same outputs and variances.
namespace laplace::detail {

/// Computes the probe to store. Warns, and returns an empty record, if the network refuses the synthetic inputs or
/// gives values that are not finite.
Record make_probe(const Session& session);

/// Computes the probe again and compares it with the stored `probe`. Throws unsupported_network if that is empty.
Verification repeat_probe(const Session& session, const Record& probe);

}  // namespace laplace::detail
