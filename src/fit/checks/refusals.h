#pragma once

#include <laplace/data.h>
#include <laplace/options.h>

/// Which fits read their data more than once, and so cannot be done in some ways. Each throws invalid_argument.
namespace laplace::detail {

/// Refuses data that can be read only once, and a team or a checkpoint that cannot serve.
void require_passes(const Options& options, const Data::Description& data);

/// Whether require_shardable lets these options through.
bool can_be_sharded(const Options& options);
void require_shardable(const Options& options, const Data::Description& data);

void require_updatable(const Options& options);

}  // namespace laplace::detail
