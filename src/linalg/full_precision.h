#pragma once

#include <ATen/Context.h>
#include <c10/core/impl/LocalDispatchKeySet.h>

namespace laplace::detail::linalg {

/// While it lives, this thread's ops keep their operands' precision, whatever the caller set: no autocast, no TF32.
class FullPrecision {
  c10::impl::ExcludeDispatchKeyGuard no_autocast_{c10::autocast_dispatch_keyset};
  at::NoTF32Guard no_tf32_;
};

}  // namespace laplace::detail::linalg
