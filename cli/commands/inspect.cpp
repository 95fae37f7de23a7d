#include <laplace/host.h>

#include <iostream>
#include <sstream>

#include "commands/commands.h"
#include "flags/settings.h"
#include "report/json.h"

namespace laplace::cli {

void run_inspect(const Arguments& arguments, Console& /*console*/) {
  const auto summary = load(arguments.archive).summary();
  if (arguments.json) {
    std::cout << to_json(summary);
    return;
  }
  std::ostringstream table;
  table << summary;
  std::cout << printable(table.str());
}

void run_verify(const Arguments& arguments, Console& console) {
  const auto posterior = load_archive(arguments, console);
  const auto result = posterior.verify();
  console.clear_bar();
  const auto errors = fmt::format("relative error {:.1e} in the mean and {:.1e} in the variance, with {:.1e} allowed",
                                  result.mean_error, result.variance_error, result.tolerance);
  if (!result.passed) {
    throw Error(ErrorCode::numerical,
                fmt::format("'{}' is intact, but {} does not reproduce its predictions: {}. Run 'laplace doctor'",
                            arguments.archive, posterior.device().str(), errors));
  }
  std::cout << fmt::format("ok: every checksum matches, and {} reproduces the stored predictions\n{}\n",
                           posterior.device().str(), errors);
}

void run_doctor(const Arguments& /*arguments*/, Console& /*console*/) {
  auto host = examine_host();
  host.facts.emplace_back("MPI", mpi_version());
  std::size_t width = 0;
  for (const auto& fact : host.facts) {
    width = std::max(width, fact.first.size());
  }
  for (const auto& [name, value] : host.facts) {
    std::cout << fmt::format("{:{}}  {}\n", name, width, value);
  }
  if (!host.healthy) {
    throw Error(ErrorCode::numerical, "a device failed its self-check; the lines above say which");
  }
}

}  // namespace laplace::cli
