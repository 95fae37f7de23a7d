#include "system/ranks.h"

#include <dlfcn.h>
#include <laplace/host.h>

#include <filesystem>
#include <utility>

#include "refuse.h"
#include "system/launch.h"
#include "system/mpi_module.h"
#include "system/process.h"

namespace laplace::cli {
namespace {

constexpr double kSecondsForOthersToFail = 2;

/// Null, with the cause in dlerror, if it cannot be loaded. The module lies beside the library.
const MpiCalls* load_mpi() {
  Dl_info library{};
  const bool is_found = ::dladdr(version().data(), &library) != 0;
  const auto path = std::filesystem::path(is_found ? library.dli_fname : "").replace_filename("liblaplace_mpi.so");
  void* module = ::dlopen(path.c_str(), RTLD_NOW | RTLD_GLOBAL);  // Open MPI's own plug-ins need its symbols.
  return module == nullptr ? nullptr : static_cast<const MpiCalls*>(::dlsym(module, "laplace_mpi_calls"));
}

}  // namespace

void Ranks::join() {
  const auto launch = find_launch();
  if (!launch || launch->task.count == 1) {
    return;
  }
  const auto started = launch->task.count;
  if (!launch->offers_mpi) {
    refuse(
        "each of these {} Slurm tasks would fit all the data. Start them with srun --mpi=pmix, or give --shard auto "
        "and merge the parts. For a fit of its own, unset SLURM_PROCID",
        started);
  }
  mpi_ = load_mpi();
  if (mpi_ == nullptr) {
    refuse(
        "each of these {} ranks would fit all the data, because this build or this node has no MPI ({}). Build "
        "with MPI=on, or give --shard auto and merge the parts",
        started, std::string(::dlerror()));
  }
  mpi_->start(first_cpu(), &rank_, &size_, &neighbours_);
  if (size_ != started) {
    refuse("{} ranks were started, but {} sees {}. Use that library's own mpirun, or srun --mpi=pmix", started,
           mpi_version(), size_);
  }
}

std::optional<Shard> Ranks::shard() const {
  return mpi_ == nullptr ? std::nullopt : std::optional(Shard{.index = rank_, .count = size_});
}

std::optional<Team> Ranks::team() const {
  if (mpi_ == nullptr) {
    return {};
  }
  return Team{.sum = [mpi = mpi_](std::span<double> values) { mpi->sum(values.data(), values.size()); },
              .broadcast =
                  [mpi = mpi_](std::string& bytes) {
                    std::uint64_t size = bytes.size();
                    mpi->broadcast(&size, sizeof size);
                    bytes.resize(size);
                    mpi->broadcast(bytes.data(), size);
                  }};
}

void Ranks::leave() {
  if (const auto* mpi = std::exchange(mpi_, nullptr)) {
    mpi->finish();
  }
}

int Ranks::fail(int status, const std::string& message, Console& console) {
  if (mpi_ != nullptr && !mpi_->all_failed(kSecondsForOthersToFail)) {
    console.error(fmt::format("rank {}: {}", rank_, message));
    mpi_->abort(status);
    return status;
  }
  if (is_first()) {
    console.error(message);
  }
  leave();
  return status;
}

std::string mpi_version() {
  const auto* mpi = load_mpi();
  if (mpi == nullptr) {
    return fmt::format("none ({})", ::dlerror());
  }
  const std::string words = mpi->version();
  return words.substr(0, words.find_first_of(",\n"));
}

}  // namespace laplace::cli
