#pragma once

#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/core/stack.h>

#include <cstdint>
#include <string>

#include <laplace/error.h>

namespace laplace::detail {

/// An op was given an index outside the axis that it indexes.
class BadIndex : public Error {
 public:
  BadIndex(std::int64_t index, const std::string& range);

  std::int64_t value;
  std::string allowed;      ///< "the network's op embedding takes 0 to 9".
  std::int64_t input = -1;  ///< The network's input that holds the value, once that is known.
  std::string input_name{};
  const void* memory = nullptr;  ///< storage_of the indices.
};

/// Throws BadIndex if the op would. On a GPU a kernel that meets one ends the CUDA context for the whole process, so
/// this waits for the device instead.
void check_indices(const c10::OperatorHandle& op, const torch::jit::Stack& arguments);

}  // namespace laplace::detail
