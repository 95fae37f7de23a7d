#pragma once

#include <laplace/evaluation.h>
#include <laplace/summary.h>

#include <string>

#include "flags/arguments.h"

namespace laplace::cli {

/// One HTML page that needs no script and no other file.
std::string report_page(const Arguments& arguments, const Summary& summary, const Evaluation& evaluation);

}  // namespace laplace::cli
