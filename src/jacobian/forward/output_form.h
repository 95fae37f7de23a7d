#pragma once

#include <cstdint>

#include "core/ops.h"

namespace laplace::detail {

/// What the first batch showed about calling the network and reading its output.
struct OutputForm {
  std::int64_t least_batch = 1;  ///< Above 1 if the network loses its axis of examples when given only one.
  bool mixes_examples = false;   ///< An output depends on the rest of the batch, so each example runs alone.
  bool merged = false;           ///< The output's first axis counts terms, not examples.
  bool squashed = false;         ///< The network ends in a softmax or a sigmoid, which is left off.
  std::int64_t rank = 0;         ///< The output's number of axes; 0 while it is unknown.
  std::int64_t class_axis = 0;   ///< 0 if the output has one value for each example.
  std::int64_t classes = 1;
  /// The last layer's weight, if its use as an embedding is taken for a constant; else -1.
  std::int64_t untied = -1;

  /// An output as [examples, terms, C].
  [[nodiscard]] Tensor to_terms(const Tensor& output) const;
  /// The reverse, for values [..., terms, C] and an output of this shape.
  [[nodiscard]] Tensor from_terms(const Tensor& values, at::IntArrayRef shape) const;
  /// The shape without its axis of classes.
  [[nodiscard]] Shape term_shape(at::IntArrayRef shape) const;
};

}  // namespace laplace::detail
