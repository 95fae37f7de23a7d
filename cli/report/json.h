#pragma once

#include <laplace/evaluation.h>
#include <laplace/summary.h>

#include <string>

// The output of --json. It is always valid JSON: a number that is not finite becomes null, and bytes that are not UTF-8
// become U+FFFD.
namespace laplace::cli {

std::string to_json(const Summary& summary);
std::string to_json(const Evaluation& evaluation);

}  // namespace laplace::cli
