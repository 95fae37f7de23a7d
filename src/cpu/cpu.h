#pragma once

#include <span>
#include <string_view>

#include "core/backend.h"

/// The CPU back end of src/linalg/: matrix products with Eigen's SIMD types, on LibTorch's threads. The kernels are
/// compiled for several instruction sets, and one is picked at run time. Factorisations are left to ATen.
namespace laplace::detail::cpu {

/// The back end as compiled for one instruction set: "avx512", "avx2" or "baseline".
struct InstructionSet {
  std::string_view name;
  bool is_supported;  ///< Whether this processor and its operating system can run it.
  Backend backend;
};

/// The instruction sets in this build, the fastest first.
std::span<const InstructionSet> instruction_sets();

/// The instruction set called `name`, or the fastest supported one if `name` is empty. Throws invalid_argument if the
/// name is unknown or this processor lacks the set.
const InstructionSet& find_instruction_set(std::string_view name);

/// The instruction set that the environment variable LAPLACE_ISA names, or else the fastest supported one.
const InstructionSet& chosen_instruction_set();

}  // namespace laplace::detail::cpu
