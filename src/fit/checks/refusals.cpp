#include "fit/checks/refusals.h"

#include <optional>
#include <string>

#include "fit/records/options_record.h"
#include "posterior/mixed/mix.h"

namespace laplace::detail {
namespace {

std::optional<std::string> cause_of_passes(const Options& options, bool has_selection = false) {
  if (const auto* kind = find_named(structure_of(options), &StructureKind::several_passes)) {
    return text("the {} structure", kind->name);
  }
  if (options.noise == Noise::per_output) {
    return "a noise level for each output";
  }
  if (options.weights.kind() == Weights::Kind::largest_variance && !has_selection) {
    return "a subnetwork of the largest variances";
  }
  return std::nullopt;
}

}  // namespace

void require_passes(const Options& options, const Data::Description& data) {
  const auto& execution = options.execution;
  if (data.shard.index < 0 || data.shard.index >= data.shard.count) {
    fail(ErrorCode::invalid_argument, "the data is shard {} of {}; number the shards from 0", data.shard.index,
         data.shard.count);
  }
  if (const auto* kind = find_named(structure_of(options), &StructureKind::on_subset);
      kind != nullptr && execution.team) {
    fail(ErrorCode::invalid_argument,
         "the {} structure keeps a few rows, which cannot be summed over processes; fit it in one", kind->name);
  }
  const auto cause = cause_of_passes(options);
  if (cause && !data.repeatable) {
    fail(ErrorCode::invalid_argument,
         "{} reads the data more than once, and this data can be read only once; give tensors, a loader or a container "
         "of batches",
         *cause);
  }
  if (cause && execution.team && execution.checkpoint) {
    fail(ErrorCode::invalid_argument,
         "{} reads the data more than once, and the processes' checkpoints could be of different passes; use either "
         "MPI or a checkpoint",
         *cause);
  }
}

bool can_be_sharded(const Options& options) {
  return !cause_of_passes(options) && !options.execution.team;
}

void require_shardable(const Options& options, const Data::Description& data) {
  if (const auto cause = cause_of_passes(options)) {
    fail(ErrorCode::invalid_argument,
         "{} reads the data more than once, so it cannot be fitted in shards; run one fit{}", *cause,
         find_named(structure_of(options), &StructureKind::on_subset) != nullptr
             ? ", as it also takes no MPI"
             : ", on many nodes with MPI: mpirun -n K laplace fit");
  }
  if (options.execution.team) {
    fail(ErrorCode::invalid_argument, "a shard is fitted by one process; use either shards or MPI");
  }
  require_passes(options, data);
}

void require_updatable(const Options& options) {
  if (const auto cause = cause_of_passes(options, /*has_selection=*/true)) {
    fail(ErrorCode::invalid_argument,
         "{} reads all the data more than once, so it cannot be updated; fit again on everything, or use one noise "
         "level and one of {}",
         *cause, structures_that(&StructureKind::several_passes, false));
  }
}

}  // namespace laplace::detail
