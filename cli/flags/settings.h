#pragma once

#include <laplace/io.h>
#include <laplace/laplace.h>

#include "flags/arguments.h"
#include "system/console.h"

namespace laplace::cli {

// From flags to the library's options. Each throws invalid_argument for flags that contradict each other.

Options fit_options(const Arguments& arguments, Console& console);
Tuning tuning_options(const Arguments& arguments);
PredictOptions predict_options(const Arguments& arguments);
Execution execution_options(const Arguments& arguments, Console& console);
at::Device chosen_device(const Arguments& arguments);

/// `fitted` has the names that a table's columns default to.
ReadOptions read_options(const Arguments& arguments, Console& console, Data::Description fitted = {});
Data::Description names_of(const Summary& summary);

/// Loads the archive onto the chosen device, ready to run.
Laplace load_archive(const Arguments& arguments, Console& console);

}  // namespace laplace::cli
