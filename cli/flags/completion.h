#pragma once

#include <CLI/CLI.hpp>
#include <string>
#include <vector>

namespace laplace::cli {

/// The names of the shells that completion_script can write for.
std::vector<std::string> completion_shells();

/// A tab-completion script for `shell`, one of completion_shells(). It covers the app's commands, flags, choices and
/// file names.
std::string completion_script(CLI::App& app, const std::string& shell);

}  // namespace laplace::cli
