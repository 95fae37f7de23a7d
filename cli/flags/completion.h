#pragma once

#include <CLI/CLI.hpp>
#include <string>
#include <vector>

namespace laplace::cli {

std::vector<std::string> completion_shells();

/// A script for one of those shells that completes the app's commands, flags, choices and file names.
std::string completion_script(CLI::App& app, const std::string& shell);

}  // namespace laplace::cli
