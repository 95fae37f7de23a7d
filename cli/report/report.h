#pragma once

#include <laplace/evaluation.h>
#include <laplace/summary.h>

#include <string>

#include "flags/arguments.h"

namespace laplace::cli {

/// The report that `laplace evaluate --report` writes: one HTML page of scores and charts, which needs no script and no
/// other file.
std::string report_page(const Arguments& arguments, const Summary& summary, const Evaluation& evaluation);

}  // namespace laplace::cli
