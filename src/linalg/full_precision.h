#pragma once

#include <ATen/Context.h>
#include <c10/core/impl/LocalDispatchKeySet.h>

namespace laplace::detail::linalg {

/// A scope guard that turns autocast and TF32 off on this thread, so that ops keep their operands' precision whatever
/// the caller has set.
class FullPrecision {
  c10::impl::ExcludeDispatchKeyGuard no_autocast_{c10::autocast_dispatch_keyset};
  at::NoTF32Guard no_tf32_;
};

}  // namespace laplace::detail::linalg
