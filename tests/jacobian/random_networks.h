#pragma once

#include <cstdint>
#include <string>

#include "support/zoo.h"

namespace laplace::test {

/// A float64 regression network that a seed determines, with its data. It takes values [B, T, D] and indices [B, T],
/// and ends in a linear layer called "head".
struct RandomNetwork {
  Case c;
  std::string steps;        ///< Their names, for a failure's message.
  std::int64_t length = 0;  ///< T. A batch of this size makes the examples' axis look like the tokens'.
};

RandomNetwork random_network(std::uint64_t seed);

}  // namespace laplace::test
