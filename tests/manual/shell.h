#pragma once

#include <filesystem>

#include "markdown.h"

namespace manual {

struct Setting {
  std::filesystem::path root;     ///< The checkout.
  std::filesystem::path program;  ///< The built `laplace`.
  std::filesystem::path inputs;   ///< The files that commands read.
  std::filesystem::path scratch;  ///< Is replaced by a copy of those.
};

/// Checks the page's `sh` blocks by the rules in check.cpp, and returns the number of commands that it ran.
int check_shell(const Page& page, const Setting& setting);

}  // namespace manual
