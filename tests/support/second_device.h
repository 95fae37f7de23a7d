#pragma once

#include <c10/core/Device.h>

#include <cstddef>
#include <cstdint>

namespace laplace::test {

/// A device that lives in host memory, with the limits that CUDA is documented to have. It refuses to mix its tensors
/// with the CPU's, but wants the lengths of packed sequences there. While cuDNN is on, its convolutions round to TF32
/// unless that is turned off, and its recurrent layers have no derivative. Its eigensolver refuses large matrices.
c10::Device second_device();

constexpr std::int64_t second_device_largest_eigenproblem = 150;

/// How often it was given an index out of range. The first would end a CUDA process's use of its GPU.
int second_device_asserts();

/// Makes it run out of memory when asked for more than this at once.
void limit_second_device(std::size_t bytes);

/// How often it has.
int second_device_refusals();

}  // namespace laplace::test
