#include "system/launch.h"

#include <cstdlib>
#include <string_view>

#include "flags/numbers.h"
#include "refuse.h"

namespace laplace::cli {
namespace {

std::optional<std::int64_t> launch_variable(const char* name) {
  const char* value = std::getenv(name);
  if (value == nullptr || *value == '\0') {
    return {};
  }
  const auto number = whole_number(value);
  if (!number || *number > INT32_MAX) {
    refuse("the variable {} is '{}', where Slurm or MPI would set a whole number", name, value);
  }
  return number;
}

std::optional<Shard> task_from(const char* index_name, const char* count_name) {
  const auto index = launch_variable(index_name);
  const auto count = launch_variable(count_name);
  if (!index || !count) {
    return {};
  }
  if (*index >= *count) {
    refuse("{} is {}, which is not below the {} of {}", index_name, *index, *count, count_name);
  }
  return Shard{.index = *index, .count = *count};
}

/// A batch script has the job's number of tasks in SLURM_NTASKS, though it is one process.
std::optional<Shard> slurm_task() {
  if (const auto task = task_from("SLURM_PROCID", "SLURM_STEP_NUM_TASKS")) {
    return task;
  }
  const char* kind = std::getenv("ENVIRONMENT");
  if (kind != nullptr && std::string_view(kind) == "BATCH" && launch_variable("SLURM_JOB_ID")) {
    return Shard();
  }
  return task_from("SLURM_PROCID", "SLURM_NTASKS");
}

std::optional<Shard> slurm_array_element() {
  const auto id = launch_variable("SLURM_ARRAY_TASK_ID");
  if (!id) {
    return {};
  }
  const auto first = launch_variable("SLURM_ARRAY_TASK_MIN").value_or(0);
  const auto step = std::max<std::int64_t>(launch_variable("SLURM_ARRAY_TASK_STEP").value_or(1), 1);
  const auto last = launch_variable("SLURM_ARRAY_TASK_MAX");
  const auto in_range = last ? ((*last - first) / step) + 1 : 0;
  const Shard element{.index = (*id - first) / step,
                      .count = launch_variable("SLURM_ARRAY_TASK_COUNT").value_or(in_range)};
  if (*id < first || (*id - first) % step != 0 || element.index >= element.count ||
      (last && element.count != in_range)) {
    refuse(
        "--shard auto needs an array that is one range, such as --array=0-7 or 10-40:10; task {} is not in such a "
        "range. Give --shard I/N",
        *id);
  }
  return element;
}

}  // namespace

std::optional<Launch> find_launch() {
  // mpirun comes first: inside a Slurm job, its ranks inherit the variables of a task that is not theirs.
  for (const auto& [rank, size] :
       {std::pair("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"), std::pair("PMI_RANK", "PMI_SIZE")}) {
    if (const auto task = task_from(rank, size)) {
      return Launch{.task = *task, .offers_mpi = true};
    }
  }
  if (const auto task = slurm_task()) {
    return Launch{.task = *task, .offers_mpi = launch_variable("PMIX_RANK").has_value()};
  }
  return {};
}

at::Device with_own_gpu(at::Device device, std::int64_t gpus) {
  if (device.is_cuda() && !device.has_index() && gpus > 1) {
    for (const auto* name :
         {"OMPI_COMM_WORLD_LOCAL_RANK", "MPI_LOCALRANKID", "MV2_COMM_WORLD_LOCAL_RANK", "SLURM_LOCALID"}) {
      if (const auto rank = launch_variable(name)) {
        return {at::kCUDA, static_cast<c10::DeviceIndex>(*rank % gpus)};
      }
    }
  }
  return device;
}

std::optional<Shard> chosen_shard(const Arguments& arguments) {
  const std::string_view typed = arguments.shard;
  if (typed.empty()) {
    return {};
  }
  if (typed == "auto") {
    const auto element = slurm_array_element();
    const auto launch = find_launch();
    if (!element && !launch) {
      refuse(
          "--shard auto found neither SLURM_ARRAY_TASK_ID nor SLURM_PROCID with SLURM_NTASKS; start it with "
          "sbatch --array, srun or mpirun, or give --shard I/N");
    }
    const auto outer = element.value_or(Shard());
    const auto inner = launch.value_or(Launch()).task;
    return Shard{.index = (outer.index * inner.count) + inner.index, .count = outer.count * inner.count};
  }
  const auto slash = typed.find('/');
  const auto index = whole_number(typed.substr(0, slash));
  const auto count = slash == std::string_view::npos ? std::nullopt : whole_number(typed.substr(slash + 1));
  if (!index || !count || *index >= *count) {
    refuse("--shard takes auto, or I/N with I from 0 to N - 1, such as 0/8; not '{}'", typed);
  }
  return Shard{.index = *index, .count = *count};
}

Arguments with_shard_names(Arguments arguments, const std::optional<Shard>& shard) {
  constexpr std::string_view kPlace = "{shard}";
  for (auto* name : {&arguments.out, &arguments.checkpoint}) {
    for (auto place = name->find(kPlace); shard && place != std::string::npos; place = name->find(kPlace)) {
      name->replace(place, kPlace.size(), std::to_string(shard->index));
    }
  }
  return arguments;
}

}  // namespace laplace::cli
