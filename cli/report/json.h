#pragma once

#include <laplace/evaluation.h>
#include <laplace/summary.h>

#include <string>

namespace laplace::cli {

/// Always valid JSON: a number that is not finite is null, and bytes that are not UTF-8 are U+FFFD.
std::string to_json(const Summary& summary);
std::string to_json(const Evaluation& evaluation);

}  // namespace laplace::cli
