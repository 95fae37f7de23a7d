#pragma once

#include "flags/arguments.h"
#include "system/console.h"
#include "system/ranks.h"

namespace laplace::cli {

// Each prints its result to stdout, and throws laplace::Error if it fails.

void run_fit(const Arguments& typed, Console& console, Ranks& ranks);
void run_merge(const Arguments& arguments, Console& console);
void run_tune(const Arguments& arguments, Console& console);
void run_predict(const Arguments& typed, Console& console);
void run_evaluate(const Arguments& arguments, Console& console);
void run_inspect(const Arguments& arguments, Console& console);
void run_verify(const Arguments& arguments, Console& console);
void run_doctor(const Arguments& arguments, Console& console);

}  // namespace laplace::cli
