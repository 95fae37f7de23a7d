#pragma once

#include <laplace/laplace.h>

#include <optional>
#include <string>

#include "flags/arguments.h"
#include "system/console.h"

namespace laplace::cli {

/// The tuning that the flags ask for after a fit.
class Retuning {
 public:
  /// Opens the held-out data at once, so that a fault in it costs no work.
  Retuning(const Arguments& arguments, Console& console, const Data::Description& fitted, const std::string& labels);

  void apply(Laplace& posterior) const;

 private:
  Tuning tuning_;
  std::optional<Data> validation_;
};

/// Writes Arguments::out, and says what it holds.
void save_archive(const Laplace& posterior, const Arguments& arguments, Console& console);

/// The end of tune and of merge. Unless `always`, it tunes only if a flag asks for that.
void retune_and_save(Laplace& posterior, const Arguments& arguments, Console& console, bool always);

}  // namespace laplace::cli
