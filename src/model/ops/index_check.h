#pragma once

#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/core/stack.h>

#include <cstdint>
#include <string>

#include <laplace/error.h>

namespace laplace::detail {

/// The invalid_data error for an index outside the axis that it indexes, such as a token beyond the vocabulary. The
/// Runner fills in which of the network's inputs held it.
class BadIndex : public Error {
 public:
  BadIndex(std::int64_t index, const std::string& range);

  std::int64_t value;       ///< The index that is out of range.
  std::string allowed;      ///< The valid range in words, such as "the network's op embedding takes 0 to 9".
  std::int64_t input = -1;  ///< Which of the network's inputs holds the value; -1 while that is unknown.
  std::string input_name{};
  at::Tensor indices{};  ///< All of the op's indices, to find the input that they come from.
};

/// Throws BadIndex if `op` is about to be given an index that is out of range. OpObserver calls it before each op. A
/// GPU kernel that meets such an index ends the CUDA context for the whole process, so the check is worth its wait for
/// the device.
void check_indices(const c10::OperatorHandle& op, const torch::jit::Stack& arguments);

}  // namespace laplace::detail
