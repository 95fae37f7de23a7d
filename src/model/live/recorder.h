#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "core/record.h"
#include "model/live/trace.h"
#include "model/model.h"
#include "model/program/graph.h"

namespace laplace::detail {

/// Model::store for a network that is code.
Record record_model(const Model& model, const Tensors& examples, std::int64_t largest_batch);

/// The graph that all the traces follow, if they differ only in integers that are a·batch + b.
/// Throws unsupported_network for an op that cannot be stored.
std::optional<Graph> merge_traces(std::span<const Trace> traces, BatchLimits batch);

}  // namespace laplace::detail
