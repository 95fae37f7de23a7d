#pragma once

#include <array>

namespace laplace::cli {

/// The flag that gives Structure::size() for a structure that has a size. A new structure needs nothing else in the
/// program, which gets the structures' names from the library.
struct SizeFlag {
  const char* structure;
  const char* flag;
  const char* help;
};

inline constexpr auto kSizeFlags = std::to_array<SizeFlag>({
    {.structure = "lowrank", .flag = "--rank", .help = "The eigenpairs that lowrank keeps"},
    {.structure = "gp", .flag = "--subset", .help = "The examples that gp keeps"},
    {.structure = "sampled", .flag = "--samples", .help = "The draws that sampled keeps"},
});

}  // namespace laplace::cli
